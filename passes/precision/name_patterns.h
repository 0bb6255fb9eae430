// The options by which users pick nodes and values.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "passes/pass.h"
#include "passes/precision/type_plan.h"

namespace onnxmill {

// Names in which * stands for any text. One that matches nothing is most likely a slip.
class NamePatterns {
 public:
  // `option` and `what` are for the error: "keep_node", "node".
  NamePatterns(std::string_view option, std::string_view what, std::vector<std::string> patterns)
      : option_(option), what_(what), patterns_(std::move(patterns)), matched_(patterns_.size()) {}

  bool Match(std::string_view name);
  absl::Status CheckAllMatched() const;

 private:
  std::string_view option_;
  std::string_view what_;
  std::vector<std::string> patterns_;
  std::vector<bool> matched_;
  std::vector<std::string> seen_;
};

OptionDescriptor KeepOpOption();
OptionDescriptor KeepNodeOption();

// The nodes that those two options name.
absl::StatusOr<KeptNodes> NodesToKeep(const Model& model, const PassOptions& options);

}  // namespace onnxmill
