#include "engine/samples/samples.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "engine/runtime/recording.h"

namespace onnxmill {
namespace {

constexpr size_t kMostSamples = 100'000;

constexpr auto kGuesses = std::to_array<SizeGuess>({
    // A batch; a model that takes none; a decoder that takes a token at a time; a frame of sound.
    {2, 16},
    {1, 16},
    {1, 1},
    {1, 512},
    // Decoders that need a past.
    {2, 16, 4},
    {1, 16, 4},
    {1, 1, 4},
    // Lines of text, then the usual sides of images.
    {1, 16, 0, 48, 320},
    {1, 16, 0, 32, 320},
    {1, 16, 0, 64, 320},
    {1, 16, 0, 28, 28},
    {1, 16, 0, 32, 32},
    {1, 16, 0, 64, 64},
    {1, 16, 0, 96, 96},
    {1, 16, 0, 112, 112},
    {1, 16, 0, 128, 128},
    {1, 16, 0, 256, 256},
    {1, 16, 0, 299, 299},
    {1, 16, 0, 384, 384},
    {1, 16, 0, 512, 512},
    {1, 16, 0, 640, 640},
});

}  // namespace

Samples::Samples(const MadeUpInputs& made_up) : dims_(made_up.dims) {
  for (const Feeds& feeds : made_up.sets) {
    entries_.push_back(
        {absl::StrCat("made-up ", size() + 1), [feeds] { return feeds; }, FeedSizes(feeds)});
  }
}

Samples Samples::OfOwnText(const std::vector<Feeds>& texts) {
  Samples samples;
  samples.are_own_text_ = true;
  for (const Feeds& feeds : texts) {
    samples.entries_.push_back({absl::StrCat("own text ", samples.size() + 1),
                                [feeds] { return feeds; }, FeedSizes(feeds)});
  }
  return samples;
}

absl::StatusOr<Samples> Samples::OfFiles(std::vector<ModelInput> inputs,
                                         const TrialSettings& settings, Spill& spill,
                                         std::optional<Batches> batches) {
  Samples samples;
  samples.reader_ = std::make_shared<SampleReader>(std::move(inputs), settings, spill);
  ABSL_RETURN_IF_ERROR(settings.recording != nullptr ? samples.AddRecording(*settings.recording)
                                                     : samples.AddFiles(settings, batches));
  return samples;
}

absl::Status Samples::AddFiles(const TrialSettings& settings, std::optional<Batches> batches) {
  std::vector<std::span<const ModelFile>> sets;
  for (const std::span<const ModelFile> files : settings.samples) {
    const size_t step = reader_->AreSeparate(files) ? 1 : files.size();
    for (size_t at = 0; at < files.size(); at += step) sets.push_back(files.subspan(at, step));
  }
  const Batches usual = sets.size() < kLeastSamplesForALimit ? Batches::kAreStacks : Batches::kStay;
  std::vector<std::string> unused;
  for (const std::span<const ModelFile> files : sets) {
    ABSL_ASSIGN_OR_RETURN(SampleSet opened, reader_->Open(files, batches.value_or(usual)));
    const auto set = std::make_shared<const SampleSet>(std::move(opened));
    ABSL_ASSIGN_OR_RETURN(const Feeds first, reader_->Read(*set, 0));
    for (const NamedValue& it : first | std::views::drop(set->arrays.size())) {
      filled_.insert(it.name);
    }
    std::ranges::copy(set->unused, std::back_inserter(unused));
    if (set->samples == 1) {
      const auto read = [reader = reader_, files]() -> absl::StatusOr<Feeds> {
        ABSL_ASSIGN_OR_RETURN(const SampleSet again, reader->Open(files, Batches::kStay));
        return reader->Read(again, 0);
      };
      entries_.push_back({set->name, read, FeedSizes(first)});
      continue;
    }
    if (size() + set->samples > kMostSamples) {
      return Error(Reason::kBadSample, "with the ", set->samples, " in ", Quote(set->name),
                   ", there are more than ", kMostSamples, " samples.\nA few hundred will do.");
    }
    for (int64_t i = 0; i < set->samples; ++i) {
      const auto read = [reader = reader_, set, i] { return reader->Read(*set, i); };
      ABSL_ASSIGN_OR_RETURN(const Feeds feeds, read());
      entries_.push_back({absl::StrCat(set->name, "[", i, "]"), read, FeedSizes(feeds), i > 0});
    }
  }
  if (!filled_.empty()) {
    warnings_.push_back(
        absl::StrCat("filled in what the samples lack, as for a whole text with an empty cache: ",
                     QuoteList(std::vector(filled_.begin(), filled_.end()), 4), "."));
  }
  if (!unused.empty()) {
    warnings_.push_back(absl::StrCat("no input of the model takes ", QuoteList(unused, 4), "."));
  }
  return absl::OkStatus();
}

absl::Status Samples::AddRecording(const Recording& recording) {
  for (const Recording::Step& step : recording.steps) {
    const auto read = [reader = reader_, &step]() -> absl::StatusOr<Feeds> {
      ABSL_ASSIGN_OR_RETURN(const Feeds own, step.read());
      ABSL_ASSIGN_OR_RETURN(Feeds feeds, reader->Read(reader->Open(step.name, own), 0));
      std::ranges::copy_if(own, std::back_inserter(feeds), [](const NamedValue& it) {
        return it.name.starts_with(kForTheFollower);
      });
      return feeds;
    };
    ABSL_ASSIGN_OR_RETURN(const Feeds feeds, read());
    entries_.push_back({step.name, read, FeedSizes(feeds)});
  }
  warnings_ = recording.warnings;
  return absl::OkStatus();
}

Samples Samples::With(const Samples& more) const {
  Samples both = *this;
  both.entries_.insert(both.entries_.end(), more.entries_.begin(), more.entries_.end());
  return both;
}

Samples Samples::Some(size_t first, size_t step, size_t end) const {
  return Those([&](size_t i) { return i >= first && i < end && (i - first) % step == 0; });
}

Samples Samples::Those(absl::FunctionRef<bool(size_t)> is_taken) const {
  Samples some = *this;
  some.entries_.clear();
  for (size_t i = 0; i < size(); ++i) {
    if (is_taken(i)) some.entries_.push_back(entries_[i]);
  }
  return some;
}

Selection Samples::Select(std::vector<size_t> indices) const {
  std::vector<size_t> largest =
      LargestOf(indices, [&](size_t it) -> const FeedSizes& { return entries_[it].sizes; });
  return {std::move(indices), std::move(largest), [this](size_t index) { return Read(index); }};
}

Selection Samples::Range(size_t begin, size_t end) const {
  std::vector<size_t> indices(std::min(end, size()) - begin);
  std::iota(indices.begin(), indices.end(), begin);
  return Select(std::move(indices));
}

absl::StatusOr<Samples> RunOnSamples(std::vector<ModelInput> inputs, const TrialSettings& settings,
                                     Spill& spill,
                                     absl::FunctionRef<absl::Status(const Samples&)> run) {
  if (!settings.samples.empty()) {
    ABSL_ASSIGN_OR_RETURN(Samples samples, Samples::OfFiles(std::move(inputs), settings, spill));
    ABSL_RETURN_IF_ERROR(run(samples));
    return samples;
  }
  absl::Status first_error;
  std::set<std::map<std::string, int64_t>> tried;
  for (const SizeGuess guess : kGuesses) {
    absl::StatusOr<MadeUpInputs> made = MakeUpInputs(inputs, settings, guess);
    if (HasReason(made.status(), Reason::kLimitExceeded)) {  // A later guess may be smaller.
      first_error.Update(made.status());
      continue;
    }
    ABSL_RETURN_IF_ERROR(made.status());
    if (!tried.insert(made->dims).second) continue;
    Samples samples(*made);
    absl::Status status = run(samples);
    if (status.ok()) return samples;
    if (HasReason(status, Reason::kLimitExceeded)) {
      first_error.Update(status);
      continue;
    }
    if (!HasReason(status, Reason::kCannotConvert)) return status;
    const std::string sizes =
        Shorten(Printable(absl::StrJoin(samples.dims(), ", ", absl::PairFormatter("="))), 250);
    first_error.Update(Error(Reason::kCannotConvert, "on made-up inputs",
                             sizes.empty() ? "" : " with ", sizes, ": ",
                             Shorten(status.message(), 500),
                             "\nGive sizes with `dims`, or real inputs with `samples`."));
  }
  return first_error;
}

}  // namespace onnxmill
