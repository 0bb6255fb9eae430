// Says which input and output of one model answers to which value of another.

#pragma once

#include <string>
#include <vector>

#include "engine/runtime/settings.h"
#include "engine/samples/model_inputs.h"
#include "engine/samples/roles.h"

namespace onnxmill {

struct PairedOutput : OutputRole {
  std::string name;
  std::string original;  // Empty if it has no counterpart.
  bool decides = true;
  // A cache or a state that the user has not named. It decides by a gross error alone, and through
  // the other outputs of a second step.
  bool is_only_carried = false;
  // For boxes: the original's output that has their scores, if there is one.
  std::string scored_by;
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
  // The outputs that only the original has, where that is a finding.
  std::vector<std::string> lost_outputs;
};

// Makes outputs of the values inside `original` that `converted` begins or ends at.
//
// The outputs that `trials` names decide. Without any, all do.
absl::StatusOr<Pairing> Pair(Model& original, const Model& converted, const TrialSettings& trials,
                             const OriginalNames& renamed = {},
                             const InterfaceChanges& changes = {});

// Whether a pattern of `trials.outputs` is for this output. In the middle of a chain, the name that
// it had in the job's input counts too.
bool NamesOutput(const std::string& pattern, const std::string& output,
                 const TrialSettings& trials);

// For a model against another run of itself.
Pairing PairWithItself(const Model& model);

}  // namespace onnxmill
