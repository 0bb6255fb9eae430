// Runs two models on the same inputs, one at a time, and compares what they give.

#pragma once

#include "engine/rewrite/edit_context.h"
#include "engine/runtime/settings.h"
#include "engine/verify/pairing.h"
#include "onnxmill/v1/verification.pb.h"

namespace onnxmill {

struct VerifyOptions {
  v1::Tolerance tolerance;
  Rounding rounding = Rounding::kNone;  // Sets what `tolerance` leaves out.
  // Whether a pass computed new weights, in whatever type the old ones had.
  bool may_round_weights_again = false;
  OriginalNames renamed;
  // Whether an output that only the original has is a gap. After a chain, it was asked for.
  bool expects_every_output = false;
};

// A model that cannot be run is a verdict, not an error. A bad sample is an error.
absl::StatusOr<v1::Verification> Verify(Model original, const Model& converted,
                                        const VerifyOptions& options, const TrialSettings& trials,
                                        Spill& spill);

}  // namespace onnxmill
