// Says which input and output of one model answers to which value of another.

#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/runtime/model_inputs.h"

namespace onnxmill {

// From a name in the converted model to the name in the original, where they differ.
using OriginalNames = std::map<std::string, std::string>;

struct Pairing {
  // The original's inputs, with the sizes that the converted model has fixed.
  std::vector<ModelInput> original_inputs;
  // For each input of the converted model: the input or the output of the original that feeds it.
  OriginalNames sources;
  // For each of its outputs, in order: its name, and that of the original's; empty if it has none.
  std::vector<std::pair<std::string, std::string>> outputs;
};

// Makes outputs of the values inside `original` that `converted` begins or ends at.
absl::StatusOr<Pairing> Pair(Model& original, const Model& converted, const OriginalNames& renamed);

}  // namespace onnxmill
