#include "passes/quantization/watching.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "engine/rewrite/observation.h"
#include "engine/verify/reals.h"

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

absl::StatusOr<bool> IsFinite(const Tensor& tensor) {
  constexpr uint64_t kAtOnce = 16'384;
  const uint64_t count = IsReal(tensor) ? *ElementCount(tensor.dims()) : 0;
  std::vector<double> values;
  for (uint64_t first = 0; first < count; first += kAtOnce) {
    values.resize(std::min(kAtOnce, count - first));
    ABSL_RETURN_IF_ERROR(ReadReals(tensor, first, values));
    if (!std::ranges::all_of(values, [](double it) { return std::isfinite(it); })) return false;
  }
  return true;
}

}  // namespace

std::string_view Watch::Objection() const {
  if (histogram.is_empty()) return "no sample reaches it";
  if (!histogram.is_finite()) return "it meets a NaN, an infinity or a mask";
  // A step has to be a normal float, times a weight's too.
  return histogram.range().width() < 1e-12F ? "it meets an activation that is always zero" : "";
}

absl::StatusOr<Samples> SamplesToCalibrateOn(const Model& model, PassContext& context) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<ModelInput> inputs, InputsOf(model));
  ABSL_ASSIGN_OR_RETURN(Samples samples,
                        Samples::OfFiles(inputs, context.UseTrials(), context.spill()));
  bool has_values = inputs.empty();
  for (size_t i = 0; i < samples.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(const Feeds feeds, samples.Read(i));
    for (const auto& [name, parts] : feeds) {
      has_values |= ElementCount(parts.front().dims()) > 0;
      ABSL_ASSIGN_OR_RETURN(const bool is_finite, IsFinite(parts.front()));
      if (is_finite ||
          std::ranges::find(inputs, name, &ModelInput::name)->role() == InputRole::kMask) {
        continue;
      }
      return Error(Reason::kBadSample, "the sample ", Quote(samples.name(i)),
                   " has a NaN or an infinity in ", Quote(name),
                   ", so no range follows from it.\nLeave it out.");
    }
  }
  if (!has_values) {
    return Error(Reason::kBadSample,
                 "every sample is empty.\nGive inputs as the model will meet them.");
  }
  for (const std::string& warning : samples.warnings()) context.Warn(warning);
  return samples;
}

absl::Status RunAndWatch(const Model& model, const Selection& samples,
                         std::span<Watch* const> watches, PassContext& context) {
  std::vector<const Value*> values;
  std::vector<std::vector<Watch*>> by_id;
  absl::flat_hash_map<const Value*, size_t> ids;
  for (Watch* watch : watches) {
    const auto [id, is_new] = ids.try_emplace(watch->value, values.size());
    if (is_new) {
      values.push_back(watch->value);
      by_id.emplace_back();
    }
    by_id[id->second].push_back(watch);
  }
  const TrialSettings& trials = context.UseTrials();
  ABSL_ASSIGN_OR_RETURN(const Runner runner, Observing(model, values, trials, context.spill()));
  trials.meter->Expect(samples.indices.size());
  const auto observe = [&](const Observed& seen) {
    for (Watch* watch : by_id[seen.id]) See(seen, *watch);
  };
  const absl::Status status = runner.Run(samples, {.observer = observe}).status();
  return HasReason(status, Reason::kCannotConvert)
             ? WithContext(status, "the model does not run on the samples")
             : status;
}

}  // namespace onnxmill
