#include "passes/precision/calibration.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/text.h"
#include "engine/operators/traits.h"
#include "engine/rewrite/probes.h"
#include "engine/runtime/isolation.h"
#include "engine/tensor/kernels.h"
#include "passes/precision/split_samples.h"

namespace onnxmill {
namespace {

// Other inputs than the samples may go further.
constexpr float kHeadroom = 2;
// No activation gets here but by a mask.
constexpr float kMasked = 1e8F;

// Keeps the node that makes `value`, and those that it goes to.
void KeepAround(const Value& value, const std::string& why, TypeChange& change) {
  const auto keep = [&](const Node* node) {
    if (node != nullptr) change.kept.emplace(node, why);
  };
  keep(value.producer());
  for (const Use& use : value.uses()) {
    if (!Has(*use.node, kReadsOnlyDims)) keep(use.node);
  }
  if (value.is_input() || value.is_output()) {
    keep(value.graph().parent());
    change.kept_interface.insert(&value);
  }
}

}  // namespace

absl::Status KeepWhatOverflows(const Model& model, const Analysis& analysis, const Samples* samples,
                               TypeChange& change, PassContext& context) {
  const ValueSet& masks = change.masks;
  const std::vector<Value*> values = Activations(model, analysis, {DataType::kFloat});
  std::vector<float> peaks(values.size());
  const auto measure = [&](const Observed& seen) {
    const float limit = masks.contains(values[seen.id]) ? kMasked : INFINITY;
    peaks[seen.id] = std::max(peaks[seen.id], LargestBelow(seen.values, limit));
  };
  ABSL_ASSIGN_OR_RETURN(std::vector<ModelInput> inputs, InputsOf(model));
  const TrialSettings& trials = context.UseTrials();
  ABSL_ASSIGN_OR_RETURN(ProbedModel probed, WithProbes(model, values, context.spill()));
  const Runner runner(std::move(probed.model), trials, context.spill());
  const auto run_on = [&](const Samples& some) {
    trials.meter->Expect(some.size());
    const auto run = [&](const Gathered* gathered) {
      return runner.Run(some.All(), {.observer = measure, .gathered = gathered}).status();
    };
    return RunResumable(trials, context.spill(), run, peaks);
  };
  if (samples != nullptr) {
    ABSL_RETURN_IF_ERROR(OnSamples(run_on(*samples)));
  } else {
    const absl::StatusOr<Samples> used =
        RunOnSamples(std::move(inputs), trials, context.spill(), run_on);
    if (!used.ok()) return WithContext(used.status(), "calibrate");
    context.Note("calibration_samples", std::ssize(*used));
    for (const std::string& warning : used->warnings()) context.Warn(warning);
  }

  bool mask_is_too_weak = false;
  for (size_t i = 0; i < values.size(); ++i) {
    if (peaks[i] * kHeadroom <= kMaxFloat16) continue;
    context.Note("values_too_large");
    KeepAround(*values[i], absl::StrFormat("%s reaches %g", Quote(values[i]->name()), peaks[i]),
               change);
    mask_is_too_weak |= masks.contains(values[i]);
  }
  if (mask_is_too_weak) {
    for (const Value* mask : masks) {
      KeepAround(*mask, "a clamped mask would not outweigh the scores", change);
    }
  }
  if (samples != nullptr ? samples->are_made_up() : trials.samples.empty()) {
    context.Warn(
        "calibrated on made-up inputs. Real ones, given with `samples`, may reach further.");
  }
  return absl::OkStatus();
}

}  // namespace onnxmill
