// Runs models a step at a time, as their users do, and records what the job's own model meets.

#pragma once

#include <map>
#include <optional>

#include "engine/ir/model.h"
#include "engine/runtime/recording.h"
#include "engine/runtime/settings.h"
#include "engine/tensor/spill.h"
#include "onnxmill/v1/job.pb.h"

namespace onnxmill {

// Generates greedily from each sample. `models` has the job's own under `generation.part()`. The
// arguments but `models` have to outlive the result.
absl::StatusOr<Recording> RecordGeneration(const std::map<v1::Part, Model>& models,
                                           const v1::Generation& generation,
                                           const TrialSettings& trials, Spill& spill);

// Takes the samples in order, and feeds back the states that they lack. Each stack is a stream of
// its own. Empty if they lack none.
absl::StatusOr<std::optional<Recording>> RecordStreams(const Model& model,
                                                       const TrialSettings& trials, Spill& spill);

}  // namespace onnxmill
