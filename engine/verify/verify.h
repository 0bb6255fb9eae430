// Runs two models on the same inputs, and compares what they give.

#pragma once

#include <span>
#include <vector>

#include "engine/rewrite/edit_context.h"
#include "engine/runtime/settings.h"
#include "engine/verify/conclusion.h"
#include "engine/verify/pairing.h"
#include "onnxmill/v1/verification.pb.h"

namespace onnxmill {

struct VerifyOptions {
  v1::Verify request;
  Rounding rounding = Rounding::kNone;  // Sets the limits that `request` leaves out.
  OriginalNames renamed;
  InterfaceChanges changes;
  Provenance origin;
};

struct Candidate {
  const Model* model;
  VerifyOptions options;
};

// Gives each candidate the result that it would get alone. Those that take the same inputs share
// the original's runs. A model that cannot be run, or that crashes ONNX Runtime, is a verdict. A
// bad sample is an error.
absl::StatusOr<std::vector<v1::Verification>> Verify(Model original,
                                                     std::span<const Candidate> candidates,
                                                     const TrialSettings& trials, Spill& spill);

}  // namespace onnxmill
