#include "passes/precision/split_samples.h"

#include <absl/container/flat_hash_set.h>
#include <absl/hash/hash.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "base/text.h"
#include "engine/runtime/isolation.h"
#include "engine/verify/own_text.h"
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
size_t CalibrationStep(size_t samples, const SampleUse& use) {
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
    return RunIsolated(trials, context.spill(),
                       [&] { return runner.Run(samples.Range(0, 1), {}).status(); });
  });
}

absl::StatusOr<SplitSamples> Split(const Samples& samples, const SampleUse& use,
                                   PassContext& context) {
  if (!use.holds_out && !HasLimit(context.options())) return SplitSamples{samples};
  ABSL_ASSIGN_OR_RETURN(const Samples distinct, WithoutCopies(samples));
  context.Note("repeated_samples", std::ssize(samples) - std::ssize(distinct));
  if (distinct.size() < kLeastSamplesForALimit) {
    return Error(Reason::kBadSample,
                 "a limit is judged on samples that are not calibrated on, so it takes at least ",
                 kLeastSamplesForALimit, " that differ.\nGive more.");
  }
  const size_t step = CalibrationStep(distinct.size(), use);
  SplitSamples split = {distinct.Some(0, step),
                        distinct.Those([&](size_t i) { return i % step != 0; })};
  context.Note("held_out_samples", std::ssize(*split.held_out));
  // A search runs each sample about this often.
  constexpr size_t kRunsOfASearch = 9;
  if (HasLimit(context.options())) {
    context.UseTrials().meter->Expect(kRunsOfASearch * samples.size());
  }
  return split;
}

void WarnOfNoText(const absl::Status& why, PassContext& context) {
  context.Warn(absl::StrCat("calibrated on the samples alone, without the model's own text: ",
                            absl::StrReplaceAll(why.message(), {{"\n", " "}})));
}

// Refuses a job that would not fit, with a size that does for all of it. The user's samples are
// enough, so own text that does not fit beside them is dropped.
absl::Status CheckNeeds(const Samples* given, std::optional<OwnText>& own, const SampleUse& use,
                        PassContext& context) {
  const RunBudget& budget = context.UseTrials().budget;
  ABSL_ASSIGN_OR_RETURN(RunNeeds least,
                        given != nullptr && use.needs ? use.needs(*given) : RunNeeds());
  ABSL_ASSIGN_OR_RETURN(RunNeeds all, own ? own->Needs() : RunNeeds());
  ABSL_ASSIGN_OR_RETURN(const RunNeeds on_text,
                        own.has_value() && use.needs ? use.needs(own->Blank()) : RunNeeds());
  all.Include(on_text);
  all.Include(least);
  all.scratch_of_all = std::max(all.scratch_of_all, least.scratch_of_all + on_text.scratch_of_all);
  absl::Status status = all.CheckFits(budget);
  if (status.ok()) status = context.spill().Expect(all.scratch_of_all);
  if (status.ok() || given == nullptr || !own || !least.CheckFits(budget).ok()) return status;
  WarnOfNoText(status, context);
  own.reset();
  return context.spill().Expect(least.scratch_of_all);
}

// Some of `text` is for the weights, with or without the user's samples.
absl::Status FitToOwnText(const Samples& text, const Decoder& decoder, SplitSamples& split) {
  const Samples fitted = text.Some(0, 1, text.size() - (text.size() / 9));
  split.unseen_text = text.Some(fitted.size(), 1);
  if (split.calibration.are_own_text()) split.calibration = fitted;
  ABSL_ASSIGN_OR_RETURN(split.token_counts, decoder.CountTokens(split.calibration));
  if (split.calibration.are_own_text()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const std::vector<uint64_t> own, decoder.CountTokens(fitted));
  const auto total = [](const auto& it) {
    return static_cast<float>(std::reduce(it.begin(), it.end()));
  };
  split.own_text = fitted;
  split.weight_of_own_text = std::max(total(split.token_counts), 1.0F) / total(own);
  std::ranges::transform(own, split.token_counts, split.token_counts.begin(), std::plus());
  return absl::OkStatus();
}

}  // namespace

absl::Status NeedsRealInputs() {
  return Error(Reason::kBadUsage,
               "it has to see the model run on real inputs, which only a language model can write "
               "itself.\nGive some with `samples`.");
}

bool MayWriteText(const Model& model) {
  absl::StatusOr<std::vector<ModelInput>> inputs = InputsOf(model);
  return inputs.ok() && Decoder::Of(model, *std::move(inputs));
}

absl::StatusOr<SplitSamples> ReadSamples(const Model& model, const SampleUse& use,
                                         PassContext& context) {
  const TrialSettings& trials = context.UseTrials();
  ABSL_ASSIGN_OR_RETURN(const std::vector<ModelInput> inputs, InputsOf(model));
  std::optional<Samples> given;
  if (!trials.samples.empty()) {
    ABSL_ASSIGN_OR_RETURN(given, Samples::OfFiles(inputs, trials, context.spill()));
    ABSL_RETURN_IF_ERROR(CheckValues(*given, inputs, use.takes_ranges));
    for (const std::string& warning : given->warnings()) context.Warn(warning);
  }
  std::optional<SplitSamples> split;
  if (given) {
    ABSL_ASSIGN_OR_RETURN(split, Split(*given, use, context));
  }
  std::optional<OwnText> own;
  if (use.fits_weights || (!given && (use.takes_ranges || trials.dims.empty()))) {
    const TextUse text_use = use.fits_weights ? TextUse::kToFitWeights : TextUse::kToSearch;
    ABSL_ASSIGN_OR_RETURN(own, OwnText::Of(model, inputs, text_use, trials, context.spill()));
  }
  ABSL_RETURN_IF_ERROR(CheckNeeds(given ? &*given : nullptr, own, use, context));
  absl::StatusOr<std::optional<Samples>> written = own ? own->Write() : std::nullopt;
  if (given && HasReason(written.status(), Reason::kLimitExceeded) &&
      !HasRunOut(written.status())) {
    WarnOfNoText(std::exchange(written, std::nullopt).status(), context);
  }
  ABSL_ASSIGN_OR_RETURN(const std::optional<Samples> text, std::move(written));
  if (!given && !text) {
    if (use.takes_ranges) return NeedsRealInputs();
    ABSL_ASSIGN_OR_RETURN(const Samples made_up, MakeUpSamples(model, inputs, context));
    return SplitSamples{made_up, made_up};
  }
  if (!given) {
    ABSL_ASSIGN_OR_RETURN(split, Split(*text, use, context));
  }
  if (text && use.fits_weights && (given || !split->held_out)) {
    ABSL_RETURN_IF_ERROR(FitToOwnText(*text, own->decoder(), *split));
  }
  context.Note("own_texts", text ? std::ssize(*text) : 0);
  context.Note("calibration_samples", std::ssize(split->calibration));
  return *std::move(split);
}

absl::Status OnSamples(const absl::Status& status) {
  return HasReason(status, Reason::kCannotConvert)
             ? WithContext(status, "the model does not run on the samples")
             : status;
}

}  // namespace onnxmill
