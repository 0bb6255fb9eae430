// ONNX Runtime crashes on some models. In a forked process, that is a refusal like any other.

#pragma once

#include "absl/functional/function_ref.h"
#include "base/error.h"
#include "engine/runtime/archives.h"  // IWYU pragma: export
#include "engine/runtime/settings.h"
#include "engine/tensor/spill.h"

namespace onnxmill {

// The child runs `work` and then `send`, and the parent `receive`. `checkpoint` may be null.
absl::Status RunInChild(Checkpoint* checkpoint, Spill& spill,
                        absl::FunctionRef<absl::Status()> work, Packer send, Unpacker receive);

// Whether a run died for lack of memory. Unlike a refusal beforehand, that may be chance, so no
// result may depend on it.
bool HasRunOut(const absl::Status& status);

// Runs `work` in a copy of this process. If it succeeds, what it did to `kept` and to the meter is
// carried back, and all else is lost. Payloads in `kept` have to be ones that `work` made. Where
// the job's checkpoint has the result, nothing is run.
//
// An error of `work` is returned as it is. A crash is CANNOT_CONVERT, as what ONNX Runtime refuses
// is, and a lack of memory is LIMIT_EXCEEDED.
absl::Status RunIsolated(const TrialSettings& trials, Spill& spill,
                         absl::FunctionRef<absl::Status()> work, auto&... kept) {
  const auto carry = [&](auto& archive) { archive(*trials.meter, kept...); };
  return RunInChild(trials.checkpoint.get(), spill, work, carry, carry);
}

// The same for work that is one run of a model, and keeps nothing between pieces but `kept`. If it
// hands its argument to that run, a checkpoint lets it go on after the last piece that was saved.
absl::Status RunResumable(const TrialSettings& trials, Spill& spill,
                          absl::FunctionRef<absl::Status(const Gathered*)> work, auto&... kept) {
  const auto carry = [&](auto& archive) { archive(*trials.meter, kept...); };
  const Gathered gathered = {carry, carry};
  return RunIsolated(trials, spill, [&] { return work(&gathered); }, kept...);
}

}  // namespace onnxmill
