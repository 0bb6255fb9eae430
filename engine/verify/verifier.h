// The runs of a verification, in a process that ONNX Runtime may crash.

#pragma once

#include <functional>
#include <optional>
#include <span>

#include "engine/verify/verify.h"

namespace onnxmill {

// Hands over the result that holds for a candidate if nothing more is heard of it. Without one, it
// says that the original is about to go through the optimizer.
using Record = std::function<absl::Status(std::optional<v1::Verification>, bool is_final)>;

struct RecordedCandidate {
  const Candidate* candidate;
  Record record;
};

// Verifies the first candidate, and those of the others that can share the original's runs with it.
// With `optimize`, the models also go through ONNX Runtime's optimizer.
absl::Status VerifyTogether(Model original, std::span<const RecordedCandidate> candidates,
                            const TrialSettings& trials, Spill& spill, bool optimize);

}  // namespace onnxmill
