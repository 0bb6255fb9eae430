// Leaves the fewest layers in float that keep a model within an accuracy that the user names.

#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/verify/tolerance.h"
#include "passes/quantization/study.h"

namespace onnxmill {

std::vector<OptionDescriptor> BudgetOptions();

class Budget {
 public:
  // The model with just these layers in 8 bits.
  using Write = absl::FunctionRef<absl::StatusOr<Model>(std::span<const Int8Layer* const>)>;

  // Empty if the options name no limit.
  static absl::StatusOr<std::optional<Budget>> Of(const PassOptions& options);

  // Every other sample. The rest are to judge on.
  static absl::StatusOr<Selection> CalibrationPart(const Samples& samples);

  // Takes the most harmful out of `layers`, and puts them into `kept`. It tries about 2 log n
  // choices, each as users would run it.
  absl::Status Spend(const Model& model, const Samples& samples, Write write,
                     std::vector<const Int8Layer*>& layers, KeptNodes& kept,
                     PassContext& context) const;

 private:
  Criteria criteria_;
};

// For the report.
std::string DescribeHarm(const Int8Layer& layer);

}  // namespace onnxmill
