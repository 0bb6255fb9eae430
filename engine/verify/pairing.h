// Says which input and output of one model answers to which value of another.

#pragma once

#include <string>
#include <vector>

#include "engine/runtime/model_inputs.h"
#include "engine/runtime/settings.h"
#include "engine/verify/scores.h"

namespace onnxmill {

struct PairedOutput {
  std::string name;
  std::string original;  // Empty if it has no counterpart.
  ScoreKind kind = ScoreKind::kNone;
  bool decides = true;
};

struct Pairing {
  // The original's inputs, with the sizes that the converted model has fixed.
  std::vector<ModelInput> original_inputs;
  // For each input of the converted model: the input or the output of the original that feeds it.
  OriginalNames sources;
  // Its outputs, in order.
  std::vector<PairedOutput> outputs;
  InterfaceChanges changes;
  // How many of the original's samples the converted model takes at once.
  size_t rows = 1;

  // For the original against another run of itself.
  Pairing WithItself() const;
};

// Makes outputs of the values inside `original` that `converted` begins or ends at.
absl::StatusOr<Pairing> Pair(Model& original, const Model& converted, const OriginalNames& renamed,
                             const InterfaceChanges& changes = {});

}  // namespace onnxmill
