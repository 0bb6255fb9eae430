#include "engine/verify/own_text.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <utility>

#include "engine/analysis/workload.h"
#include "engine/rewrite/probes.h"
#include "engine/runtime/checkpoint.h"
#include "engine/runtime/isolation.h"
#include "engine/runtime/passage.h"
#include "engine/tensor/float_cast.h"

namespace onnxmill {
namespace {

// A model may have too few positions for a whole text. Less than this says too little.
constexpr size_t kLeastTextLength = 8;
// Each step reads all weights, so a larger model than this writes more and shorter texts to be
// verified on.
constexpr uint64_t kMostWeightsForLongTexts = uint64_t{1} << 29;
// Without a cache, a text costs the square of its length.
constexpr int64_t kMostLengthWithoutACache = 24;

// By the inverse of the distribution, whose bits do not depend on a library's choice of method.
absl::StatusOr<int64_t> DrawToken(std::span<float> scores, std::mt19937_64& random) {
  const float highest = std::ranges::max(scores);
  double total = 0;
  for (float& score : scores) total += score = std::exp(score - highest);
  if (!std::isnormal(total)) return Error(Reason::kCannotConvert, "its scores are not finite.");
  double left = total * static_cast<double>(random() >> 11) * 0x1p-53;
  size_t token = 0;
  for (; token + 1 < scores.size() && left >= scores[token]; ++token) left -= scores[token];
  return token;
}

bool AreAlike(std::span<const float> first, std::span<const float> second) {
  const auto [low, high] = std::ranges::minmax(first);
  return std::ranges::equal(
      first, second, [&](float a, float b) { return std::abs(a - b) <= 1e-3F * (high - low); });
}

}  // namespace

// All texts grow by one token in each step.
class OwnText::Writer {
 public:
  explicit Writer(const OwnText& own)
      : own_(own),
        decoder_(own.decoder_),
        rows_(own.size_.rows),
        texts_(own.size_.batches * rows_),
        next_tokens_(texts_.size()),
        caches_(own.size_.batches),
        next_caches_(caches_.size()) {
    for (Ints& text : texts_) {
      std::seed_seq seed = {randoms_.size(), static_cast<size_t>(own.use_)};
      std::mt19937_64& random = randoms_.emplace_back(seed);
      text = {static_cast<int64_t>(random() % decoder_.vocabulary)};
    }
  }

  // Those tokens that the model has read. What it refuses ends the texts.
  absl::StatusOr<std::vector<Ints>> Run() && {
    const Runner runner(own_.model_.Clone(), own_.trials_, *own_.spill_);
    std::vector<size_t> batches(caches_.size());
    std::iota(batches.begin(), batches.end(), 0);
    const Selection all = {batches, {batches.size()}, std::bind_front(&Writer::FeedsOf, this)};
    RunOptions options = {.on_output = std::bind_front(&Writer::Take, this)};
    // A merged decoder takes another branch in its first step.
    ABSL_ASSIGN_OR_RETURN(const bool is_resumed, Resume());
    absl::Status status;
    if (!is_resumed) status = runner.Run({batches, {0}, all.read}, options).status();
    options.goes_on = std::bind_front(&Writer::Advance, this);
    if (status.ok() && (is_resumed || Advance())) status = runner.Run(all, options).status();
    ABSL_RETURN_IF_ERROR(saved_);
    if (!HasReason(status, Reason::kCannotConvert)) ABSL_RETURN_IF_ERROR(status);
    for (Ints& text : texts_) text.pop_back();
    if (texts_.front().size() < kLeastTextLength) {
      return Error(Reason::kCannotConvert, "it writes too little.");
    }
    // It may have been traced for one token at a time, whatever it declares.
    caches_.clear();
    const std::vector<Feeds> whole = {
        decoder_.FeedsFor(std::span(texts_.front()).first(kLeastTextLength), 1)};
    ABSL_RETURN_IF_ERROR(runner.Run(SelectionOf(whole), {}).status());
    return std::move(texts_);
  }

 private:
  absl::StatusOr<Feeds> FeedsOf(size_t batch) const {
    if (batch == caches_.size()) return own_.LargestFeeds();
    Ints ids;
    for (const Ints& text : std::span(texts_).subspan(batch * rows_, rows_)) {
      ids.insert(ids.end(), decoder_.caches.empty() ? text.begin() : text.end() - 1, text.end());
    }
    return decoder_.FeedsFor(ids, rows_, caches_[batch]);
  }

  absl::Status Take(size_t batch, const NamedValue& output) {
    if (output.name == decoder_.scores) return Choose(batch, output.parts.at(0));
    const auto input = decoder_.caches.find(output.name);
    if (input == decoder_.caches.end()) return absl::OkStatus();
    const NamedValue cache = {input->second, output.parts};
    ABSL_ASSIGN_OR_RETURN(next_caches_[batch].emplace_back(),
                          own_.holds_caches_ ? cache : SetAside(cache, *own_.spill_));
    return absl::OkStatus();
  }

  absl::Status Choose(size_t batch, const Tensor& scores) {
    const FloatFormat* format = FloatFormat::Of(scores.type());
    const int64_t length = decoder_.caches.empty() ? std::ssize(texts_.front()) : 1;
    if (format == nullptr || scores.rank() != 3 || scores.dims()[0] != rows_ ||
        scores.dims()[1] != length || scores.dims()[2] < decoder_.vocabulary) {
      return Error(Reason::kCannotConvert, "it does not score a vocabulary for each token.");
    }
    std::vector<float> row(decoder_.vocabulary);
    if (batch == 0 && decoder_.caches.empty()) {
      ABSL_RETURN_IF_ERROR(format->Read(*scores.payload(), 0, row));
      if (first_scores_.empty()) first_scores_ = row;
      if (!AreAlike(first_scores_, row)) return Error(Reason::kCannotConvert, "it looks ahead.");
    }
    for (int64_t i = 0; i < rows_; ++i) {
      ABSL_RETURN_IF_ERROR(
          format->Read(*scores.payload(), (((i + 1) * length) - 1) * scores.dims()[2], row));
      const size_t text = (batch * rows_) + i;
      ABSL_ASSIGN_OR_RETURN(next_tokens_[text], DrawToken(row, randoms_[text]));
    }
    return absl::OkStatus();
  }

  // Each piece of the model reads the feeds anew, so they change only between two steps.
  bool Advance() {
    caches_ = std::exchange(next_caches_, std::vector<Feeds>(caches_.size()));
    for (size_t i = 0; i < texts_.size(); ++i) texts_[i].push_back(next_tokens_[i]);
    if (std::ssize(texts_.front()) > own_.size_.length) return false;
    Checkpoint* checkpoint = own_.trials_.checkpoint.get();
    if (checkpoint != nullptr && checkpoint->IsDue()) {
      saved_ = checkpoint->SavePart("texts", texts_, caches_, first_scores_);
    }
    return saved_.ok();
  }

  absl::StatusOr<bool> Resume() {
    Checkpoint* checkpoint = own_.trials_.checkpoint.get();
    if (checkpoint == nullptr) return false;
    ABSL_ASSIGN_OR_RETURN(const bool is_saved, checkpoint->LoadPart("texts", *own_.spill_, texts_,
                                                                    caches_, first_scores_));
    // Each token took one draw.
    for (std::mt19937_64& random : randoms_) random.discard(texts_.front().size() - 1);
    return is_saved;
  }

  const OwnText& own_;
  const Decoder& decoder_;
  int64_t rows_;
  std::vector<Ints> texts_;
  std::vector<std::mt19937_64> randoms_;
  Ints next_tokens_;
  std::vector<Feeds> caches_;  // Of each batch.
  std::vector<Feeds> next_caches_;
  std::vector<float> first_scores_;
  absl::Status saved_;
};

OwnText::OwnText(Model model, Decoder decoder, TextUse use, const TrialSettings& trials,
                 Spill& spill)
    : model_(std::move(model)),
      decoder_(std::move(decoder)),
      use_(use),
      size_{2, 36, 128},
      trials_(trials),
      spill_(&spill) {
  if (use == TextUse::kToSearch) size_ = {2, 16, 64};
  if (use == TextUse::kToVerify) {
    size_ = CountParameters(model_) > kMostWeightsForLongTexts ? Size{2, 24, 16} : Size{2, 8, 48};
  }
  if (decoder_.caches.empty()) {
    size_ = {size_.batches * size_.rows / 4, 4, std::min(size_.length, kMostLengthWithoutACache)};
  }
  if (!decoder_.takes_a_batch) size_ = {size_.batches * size_.rows, 1, size_.length};

  trials_.recording = nullptr;
  trials_.is_repeatable = true;
  // A model in pieces is loaded again for each token, so this takes what memory there is.
  RunBudget& budget = trials_.budget;
  budget.bytes = std::max(budget.bytes, RunBudget::Of(0, budget.ceiling).bytes);
  const uint64_t caches = 2 * size_.batches * FeedSizes(LargestFeeds()).bytes;
  if (caches > budget.bytes / 4) return;
  const RunBudget whole = std::exchange(budget, {budget.bytes - caches, budget.ceiling - caches});
  const absl::StatusOr<RunNeeds> needs = Needs();
  holds_caches_ = needs.ok() && needs->least_memory == 0;
  if (!holds_caches_) budget = whole;
}

absl::StatusOr<std::optional<OwnText>> OwnText::Of(const Model& model,
                                                   std::vector<ModelInput> inputs, TextUse use,
                                                   const TrialSettings& trials, Spill& spill) {
  std::optional<Decoder> decoder = Decoder::Of(model, std::move(inputs));
  if (!decoder) return std::nullopt;
  // In float32, no result depends on where the model is cut.
  absl::StatusOr<ProbedModel> wide = WithProbes(model, std::span<const Value* const>(), spill);
  if (HasReason(wide.status(), Reason::kCannotConvert)) return std::nullopt;
  ABSL_RETURN_IF_ERROR(wide.status());
  return OwnText(std::move(wide->model), *std::move(decoder), use, trials, spill);
}

Feeds OwnText::LargestFeeds() const {
  if (decoder_.caches.empty()) {
    return decoder_.FeedsFor(Ints(size_.rows * size_.length), size_.rows);
  }
  const Ints ids(size_.rows);
  Feeds caches;
  for (const auto& [name, parts] : decoder_.FeedsFor(ids, size_.rows)) {
    const auto is_fed = [&](const auto& it) { return it.second == name; };
    if (std::ranges::none_of(decoder_.caches, is_fed)) continue;
    Ints dims(parts.front().dims().begin(), parts.front().dims().end());
    dims[dims.size() - 2] = size_.length - 1;
    const uint64_t size = RawSize(DataType::kFloat, ElementCount(dims).value_or(0));
    const absl::Status error = absl::InternalError("read a cache that is not written yet");
    caches.push_back({name, {Tensor(DataType::kFloat, dims, MissingPayload(size, error))}});
  }
  return decoder_.FeedsFor(ids, size_.rows, std::move(caches));
}

Samples OwnText::AsSamples(const std::vector<Ints>& texts) const {
  std::vector<Feeds> all(texts.size());
  std::ranges::transform(texts, all.begin(),
                         [&](const Ints& it) { return decoder_.FeedsFor(it, 1); });
  return Samples::OfOwnText(all);
}

Samples OwnText::Blank() const {
  return AsSamples(std::vector(size_.batches * size_.rows, Ints(size_.length)));
}

absl::StatusOr<RunNeeds> OwnText::Needs() const {
  const std::vector<Feeds> last(size_.batches, LargestFeeds());
  ABSL_ASSIGN_OR_RETURN(RunNeeds needs,
                        Runner(model_.Clone(), trials_, *spill_).Needs(SelectionOf(last)));
  if (!holds_caches_) needs.scratch_of_all += 2 * last.size() * FeedSizes(last.front()).bytes;
  return needs;
}

absl::StatusOr<std::optional<Samples>> OwnText::Write() const {
  std::vector<Ints> texts;
  const auto write = [&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(texts, Writer(*this).Run());
    return absl::OkStatus();
  };
  trials_.meter->Expect(size_.batches * size_.length);
  const absl::Status status = RunIsolated(trials_, *spill_, write, texts);
  if (HasReason(status, Reason::kCannotConvert)) return std::nullopt;
  ABSL_RETURN_IF_ERROR(status);
  return AsSamples(texts);
}

}  // namespace onnxmill
