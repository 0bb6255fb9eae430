// Edits to a copy of a model that let it run in less memory, and change no result.

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/ir/model.h"
#include "engine/tensor/spill.h"

namespace onnxmill {

// The input that picks a branch of an If with layers in it, as in a merged decoder. Or null.
const Value* SwitchOf(const Model& model);

// Those of the Probe nodes among `nodes`, and in their subgraphs.
std::vector<size_t> ProbesIn(std::span<const Node* const> nodes);

struct RunEdits {
  // The value of the switch. Its branch takes the place of the If, so that it can be cut.
  std::optional<bool> branch;
  // For a run without the optimizer, which would do that.
  bool folds_scales = false;
  // For such a run of several samples: where Transposes of weights are worked out once. Null leaves
  // them, which takes the same memory.
  Spill* transposes_in = nullptr;
  bool keeps_only_probes = false;
};

struct RunForm {
  Model model;
  // The outputs that it gives in parts, which belong side by side, each with the names of those.
  std::map<std::string, std::vector<std::string>> parted_outputs;
};

// With those edits, and with each layer or table that is very large cut into tiles. Which those are
// does not depend on the budget. Empty if there is nothing to do.
absl::StatusOr<std::optional<RunForm>> FormToRun(const Model& model, const RunEdits& edits);

}  // namespace onnxmill
