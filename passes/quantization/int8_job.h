// The steps that quantize_static and quantize_dynamic share.

#pragma once

#include <span>
#include <vector>

#include "passes/quantization/budget.h"
#include "passes/quantization/int8_writer.h"

namespace onnxmill {

std::vector<OptionDescriptor> Int8Options(bool has_samples_anyway);

// What sets one pass apart.
struct Int8Recipe {
  std::string_view name;
  int64_t least_opset;
  StudySettings settings;
  LayerObjection objection;
  // The values besides the layers' inputs that may get a grid. It may take layers out, into `kept`.
  std::function<ValueSet(std::vector<Layer>&, KeptNodes& kept)> coded = [](auto&&...) {
    return ValueSet();
  };
  // Takes out the layers that would lose more than they gain, and notes why.
  std::function<void(std::vector<const Int8Layer*>&, KeptNodes& kept)> prune = [](auto&&...) {};
  // Returns the operators besides the layers that it made compute in integers.
  std::function<absl::StatusOr<std::vector<const Node*>>(
      const Study&, std::span<const Int8Layer* const>, const KeptNodes&, Int8Writer&,
      Model& result)>
      write;
};

// The largest weight code that the options allow.
int MaxCodeFor(const PassOptions& options);

absl::Status QuantizeLayers(Model& model, const Int8Recipe& recipe, PassContext& context);

}  // namespace onnxmill
