#include "engine/samples/samples.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/text.h"

namespace onnxmill {
namespace {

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

uint64_t BytesIn(const Feeds& feeds) {
  uint64_t bytes = 0;
  for (const NamedValue& feed : feeds) {
    for (const Tensor& part : feed.parts) bytes += part.byte_size();
  }
  return bytes;
}

}  // namespace

Samples::Samples(MadeUpInputs made_up) : made_up_(std::move(made_up)) {
  std::ranges::transform(made_up_.sets, std::back_inserter(bytes_), BytesIn);
}

absl::StatusOr<Samples> Samples::OfFiles(std::vector<ModelInput> inputs,
                                         const TrialSettings& settings, Spill& spill) {
  Samples samples;
  const SampleReader& reader = samples.reader_.emplace(std::move(inputs), settings, spill);
  for (const std::span<const ModelFile> files : settings.samples) {
    const size_t step = reader.AreSeparate(files) ? 1 : files.size();
    for (size_t at = 0; at < files.size(); at += step) {
      samples.sets_.push_back(files.subspan(at, step));
    }
  }
  std::set<std::string> filled;
  std::vector<std::string> unused;
  for (const std::span<const ModelFile> files : samples.sets_) {
    ABSL_ASSIGN_OR_RETURN(const SampleSet set, reader.Read(files));
    samples.bytes_.push_back(BytesIn(set.feeds));
    filled.insert(set.filled.begin(), set.filled.end());
    std::ranges::copy(set.unused, std::back_inserter(unused));
  }
  if (!filled.empty()) {
    samples.warnings_.push_back(
        absl::StrCat("filled in what the samples lack, as for a whole text with an empty cache: ",
                     QuoteList(std::vector(filled.begin(), filled.end()), 4), "."));
  }
  if (!unused.empty()) {
    samples.warnings_.push_back(
        absl::StrCat("no input of the model takes ", QuoteList(unused, 4), "."));
  }
  return samples;
}

std::string Samples::name(size_t index) const {
  return are_made_up() ? absl::StrCat("made-up ", index + 1) : SampleName(sets_[index]);
}

absl::StatusOr<Feeds> Samples::Read(size_t index) const {
  if (!reader_) return made_up_.sets[index];
  ABSL_ASSIGN_OR_RETURN(SampleSet set, reader_->Read(sets_[index]));
  return std::move(set.feeds);
}

Samples Samples::Some(size_t first, size_t step, size_t end) const {
  return Those([&](size_t i) { return i >= first && i < end && (i - first) % step == 0; });
}

Samples Samples::Those(absl::FunctionRef<bool(size_t)> is_taken) const {
  const auto thin = [&](auto& list) {
    const auto all = std::exchange(list, {});
    for (size_t i = 0; i < all.size(); ++i) {
      if (is_taken(i)) list.push_back(all[i]);
    }
  };
  Samples some = *this;
  thin(some.sets_);
  thin(some.made_up_.sets);
  thin(some.bytes_);
  return some;
}

Selection Samples::Select(std::vector<size_t> indices) const {
  const size_t largest = std::ranges::max(indices, {}, [&](size_t it) { return bytes_[it]; });
  return {std::move(indices), largest, [this](size_t index) { return Read(index); }};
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
    Samples samples(*std::move(made));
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
