#include "passes/precision/split_samples.h"

#include <absl/container/flat_hash_set.h>
#include <absl/hash/hash.h>

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "base/text.h"
#include "engine/runtime/isolation.h"
#include "engine/verify/reals.h"
#include "passes/precision/limit_options.h"

namespace onnxmill {
namespace {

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

absl::Status CheckValues(const Samples& samples, const std::vector<ModelInput>& inputs,
                         bool takes_ranges) {
  bool has_values = inputs.empty();
  for (size_t i = 0; i < samples.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(const Feeds feeds, samples.Read(i));
    for (const auto& [name, parts] : feeds) {
      has_values |= ElementCount(parts.front().dims()) > 0;
      if (!takes_ranges) continue;
      ABSL_ASSIGN_OR_RETURN(const bool is_finite, IsFinite(parts.front()));
      if (is_finite || std::ranges::find(inputs, name, &ModelInput::name)->role == v1::ROLE_MASK) {
        continue;
      }
      return Error(Reason::kBadSample, "the sample ", Quote(samples.name(i)),
                   " has a NaN or an infinity in ", Quote(name),
                   ", so no range follows from it.\nLeave it out.");
    }
  }
  if (has_values) return absl::OkStatus();
  return Error(Reason::kBadSample,
               "every sample is empty.\nGive inputs as the model will meet them.");
}

// Copies of one sample would seem to prove a limit.
absl::StatusOr<Samples> WithoutCopies(const Samples& samples) {
  absl::flat_hash_set<size_t> seen;
  std::vector<bool> is_new;
  for (size_t i = 0; i < samples.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(const Feeds feeds, samples.Read(i));
    size_t hash = 0;
    for (const NamedValue& feed : feeds) {
      for (const Tensor& part : feed.parts) {
        hash = absl::HashOf(hash, part.header().SerializeAsString());
        ABSL_RETURN_IF_ERROR(ForEachBlock(*part.payload(), [&](std::string_view block) {
          hash = absl::HashOf(hash, block);
          return absl::OkStatus();
        }));
      }
    }
    is_new.push_back(seen.insert(hash).second);
  }
  return samples.Those([&](size_t i) -> bool { return is_new[i]; });
}

// Every so many samples, one is calibrated on.
size_t CalibrationStep(size_t samples, SampleUse use) {
  constexpr size_t kMostForRanges = 64;
  if (use.fits_weights || samples < 16) return 2;
  return std::max<size_t>(4, (samples + kMostForRanges - 1) / kMostForRanges);
}

absl::StatusOr<Samples> MakeUpSamples(const Model& model, std::vector<ModelInput> inputs,
                                      PassContext& context) {
  TrialSettings trials = context.UseTrials();
  trials.least_draws = 8;
  const Runner runner(model.Clone(), trials, context.spill());
  return RunOnSamples(std::move(inputs), trials, context.spill(), [&](const Samples& samples) {
    return RunIsolated(*trials.meter, context.spill(),
                       [&] { return runner.Run(samples.Range(0, 1), {}).status(); });
  });
}

}  // namespace

absl::StatusOr<SplitSamples> ReadSamples(const Model& model, SampleUse use, PassContext& context) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<ModelInput> inputs, InputsOf(model));
  if (context.UseTrials().samples.empty()) {
    if (use.takes_ranges) {
      return Error(Reason::kBadUsage,
                   "a limit is judged on real inputs.\nGive some with `samples`.");
    }
    ABSL_ASSIGN_OR_RETURN(const Samples made_up, MakeUpSamples(model, inputs, context));
    return SplitSamples{made_up, made_up};
  }
  ABSL_ASSIGN_OR_RETURN(const Samples samples,
                        Samples::OfFiles(inputs, context.UseTrials(), context.spill()));
  ABSL_RETURN_IF_ERROR(CheckValues(samples, inputs, use.takes_ranges));
  for (const std::string& warning : samples.warnings()) context.Warn(warning);
  SplitSamples split = {samples};
  if (use.holds_out || HasLimit(context.options())) {
    ABSL_ASSIGN_OR_RETURN(const Samples distinct, WithoutCopies(samples));
    context.Note("repeated_samples", std::ssize(samples) - std::ssize(distinct));
    if (distinct.size() < kLeastSamplesForALimit) {
      return Error(Reason::kBadSample,
                   "a limit is judged on samples that are not calibrated on, so it takes at least ",
                   kLeastSamplesForALimit, " that differ.\nGive more.");
    }
    const size_t step = CalibrationStep(distinct.size(), use);
    split = {distinct.Some(0, step), distinct.Those([&](size_t i) { return i % step != 0; })};
    context.Note("held_out_samples", std::ssize(*split.held_out));
  }
  // A search runs each sample about this often.
  constexpr size_t kRunsOfASearch = 9;
  if (HasLimit(context.options())) {
    context.UseTrials().meter->Expect(kRunsOfASearch * samples.size());
  }
  context.Note("calibration_samples", std::ssize(split.calibration));
  return split;
}

absl::Status OnSamples(const absl::Status& status) {
  return HasReason(status, Reason::kCannotConvert)
             ? WithContext(status, "the model does not run on the samples")
             : status;
}

}  // namespace onnxmill
