#include "passes/quantization/statistics.h"

#include <utility>

#include "engine/rewrite/probes.h"
#include "engine/runtime/isolation.h"
#include "passes/precision/precision.h"

namespace onnxmill {
namespace {

void See(const Observed& seen, Watch& watch) {
  if (!watch.channel_axis) return watch.histogram.Add(seen.values);
  const int64_t rank = std::ssize(seen.dims);
  const int64_t axis = *watch.channel_axis + (*watch.channel_axis < 0 ? rank : 0);
  if (axis < 0 || axis >= rank) return;
  const size_t channels = seen.dims[axis];
  const size_t run = *ElementCount(seen.dims.subspan(axis + 1));
  std::span<const float> values = seen.values;
  Floats divided;
  if (watch.divisors.size() == channels) {
    divided.assign(values.begin(), values.end());
    for (size_t at = 0; at < divided.size();) {
      for (const float divisor : watch.divisors) {
        for (const size_t end = at + run; at < end; ++at) divided[at] /= divisor;
      }
    }
    values = divided;
  }
  watch.histogram.Add(values);
  watch.channels.Add(values, channels, run);
}

}  // namespace

std::string_view Watch::Objection() const {
  if (histogram.is_empty()) return "no sample reaches it";
  if (!histogram.is_finite()) return "it meets a NaN, an infinity or a mask";
  // A step has to be a normal float, times a weight's too.
  return histogram.range().width() < 1e-12F ? "it meets an activation that is always zero" : "";
}

absl::Status RunAndWatch(const Model& model, const Samples& samples, std::vector<Watch>& watches,
                         PassContext& context) {
  std::vector<const Value*> values;
  std::vector<std::vector<Watch*>> by_id;
  absl::flat_hash_map<const Value*, size_t> ids;
  for (Watch& watch : watches) {
    const auto [id, is_new] = ids.try_emplace(watch.value, values.size());
    if (is_new) {
      values.push_back(watch.value);
      by_id.emplace_back();
    }
    by_id[id->second].push_back(&watch);
  }
  const TrialSettings& trials = context.UseTrials();
  ABSL_ASSIGN_OR_RETURN(ProbedModel probed, WithProbes(model, values, context.spill()));
  const Runner runner(std::move(probed.model), trials, context.spill());
  trials.meter->Expect(samples.size());
  const auto observe = [&](const Observed& seen) {
    for (Watch* watch : by_id[seen.id]) See(seen, *watch);
  };
  const auto run = [&](const Gathered* gathered) {
    return runner.Run(samples.All(), {.observer = observe, .gathered = gathered}).status();
  };
  return OnSamples(RunResumable(trials, context.spill(), run, watches));
}

}  // namespace onnxmill
