#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "base/text.h"
#include "engine/runtime/sample_types.h"
#include "engine/samples/filled_inputs.h"
#include "engine/samples/roles.h"
#include "engine/samples/samples.h"
#include "engine/verify/reals.h"
#include "engine/verify/stepper.h"
#include "engine/verify/stepping.h"

namespace onnxmill {
namespace {

// Their caches wait in scratch space, and each token loads the decoder anew.
constexpr size_t kMostTexts = 64;
constexpr size_t kMostNewTokens = 48;
// After a sample's own text, a few show what the cache does.
constexpr size_t kTokensAfterAText = 4;
// About how many runs with a cache are kept for a decoder that has no other, and for a merged one.
constexpr size_t kCachedRuns = 256;
constexpr size_t kMergedRuns = 64;

// One sample on its way.
struct Text {
  size_t sample;
  Ints tokens;
  size_t seen = 0;  // How many of them the cache has.
  Feeds encoded;    // What the encoder gave, for any decoder that takes it.
  Feeds caches;
  bool has_ended = false;
};

const ModelInput* InputFor(v1::Role role, const Stepper& model) {
  const auto found = std::ranges::find(model.inputs(), role, &ModelInput::role);
  return found != model.inputs().end() ? &*found : nullptr;
}

size_t PlaceOfScores(const Stepper& decoder) {
  const auto outputs = decoder.model().graph().outputs();
  const auto found = std::ranges::find_if(outputs, [&](const Value* it) {
    return RoleOf(*it, decoder.inputs()).role == v1::ROLE_LOGITS;
  });
  return found != outputs.end() ? found - outputs.begin() : 0;
}

absl::StatusOr<int64_t> LikeliestNext(const std::vector<Tensor>& scores) {
  if (scores.size() != 1 || !IsReal(scores[0]) || scores[0].rank() == 0 ||
      scores[0].byte_size() == 0) {
    return Error(Reason::kBadSample, "the decoder gives no scores to choose a token by.");
  }
  std::vector<double> last(scores[0].dims().back());
  ABSL_RETURN_IF_ERROR(ReadReals(scores[0], *ElementCount(scores[0].dims()) - last.size(), last));
  return std::ranges::max_element(last) - last.begin();
}

// For the tokens from `first` on. From the first of all, the cache is empty.
absl::StatusOr<Feeds> FeedsOf(const Text& text, size_t first, const Stepper& decoder) {
  const std::span tokens = std::span(text.tokens).subspan(first);
  Feeds feeds = first > 0 ? text.caches : Feeds();
  for (const ModelInput& input : decoder.inputs()) {
    if (&input == InputFor(v1::ROLE_TOKENS, decoder)) {
      feeds.push_back({input.name, {Tensor::OfInts(tokens, Ints{1, std::ssize(tokens)})}});
    } else if (input.role == v1::ROLE_FEATURES && !text.encoded.empty()) {
      feeds.push_back({input.name, text.encoded.front().parts});
    } else if (input.role == v1::ROLE_MASK && text.encoded.size() > 1 &&
               absl::StrContains(input.name, "encoder")) {
      feeds.push_back({input.name, text.encoded.back().parts});
    }
  }
  const ModelInput* lacking = FillInTheRest(decoder.inputs(), feeds);
  if (lacking == nullptr) return feeds;
  return Error(
      Reason::kBadSample, "the decoder's input ", Quote(lacking->name),
      " follows from no sample.\nConvert that model by itself, with samples of its own inputs.");
}

class Generator {
 public:
  Generator(const v1::Generation& settings, const TrialSettings& trials, Spill& spill)
      : settings_(settings), trials_(trials), spill_(spill) {}

  absl::StatusOr<Recording> Record(const std::map<v1::Part, Model>& models) && {
    for (const auto& [part, model] : models) {
      if (part == v1::PART_OTHER_DECODER) continue;
      ABSL_ASSIGN_OR_RETURN(std::vector<ModelInput> inputs, InputsOf(model));
      parts_.try_emplace(part, model, std::move(inputs), trials_, spill_);
    }
    encoder_ = Find(v1::PART_ENCODER);
    decoder_ = Find(v1::PART_DECODER);
    if (decoder_ == nullptr || InputFor(v1::ROLE_TOKENS, *decoder_) == nullptr) {
      return Error(Reason::kBadSample, "there is no decoder that takes tokens.");
    }
    cached_ = InputFor(v1::ROLE_CACHE, *decoder_) != nullptr ? decoder_ : nullptr;
    if (parts_.contains(v1::PART_CACHED_DECODER)) cached_ = Find(v1::PART_CACHED_DECODER);
    if (own() == decoder_ && cached_ != nullptr && cached_ != decoder_) {
      for (const Value* output : decoder_->model().graph().outputs()) {
        const std::string input = RoleOf(*output, cached_->inputs()).fed_to;
        if (!input.empty()) recording_.caches[output->name()] = input;
      }
    }
    ABSL_RETURN_IF_ERROR(ReadSamples());
    ABSL_RETURN_IF_ERROR(encoder_ != nullptr ? Encode() : TakeOwnTokens());
    const size_t steps = encoder_ != nullptr ? kMostNewTokens : kTokensAfterAText;
    for (size_t step = 0; step < steps; ++step) ABSL_RETURN_IF_ERROR(Step(step, steps));
    ABSL_RETURN_IF_ERROR(RecordWholeTexts(models));
    if (recording_.steps.empty()) {
      return Error(Reason::kBadSample,
                   "the decoder ends each text at once, so its cache is never used.\nGive samples "
                   "that it has something to say to.");
    }
    return std::move(recording_);
  }

 private:
  const Stepper* Find(v1::Part part) const {
    return parts_.contains(part) ? &parts_.at(part) : nullptr;
  }
  const Stepper* own() const { return Find(settings_.part()); }

  absl::Status ReadSamples() {
    const Stepper& first = encoder_ != nullptr ? *encoder_ : *decoder_;
    ABSL_ASSIGN_OR_RETURN(Samples all,
                          Samples::OfFiles(first.inputs(), trials_, spill_, Batches::kAreRows));
    const size_t step = (all.size() + kMostTexts - 1) / kMostTexts;
    samples_ = std::make_shared<const Samples>(all.Some(0, step));
    recording_.warnings = all.warnings();
    if (step > 1) {
      recording_.warnings.push_back(absl::StrCat("generating is slow, so only ", samples_->size(),
                                                 " of the ", all.size(), " samples were used."));
    }
    return absl::OkStatus();
  }

  absl::Status CheckIsOneRow(const Tensor& tensor, size_t sample) const {
    if (tensor.rank() > 1 && tensor.dims().front() == 1) return absl::OkStatus();
    return Error(Reason::kBadSample, "the sample ", Quote(samples_->name(sample)),
                 " is a batch, and a text is generated from one row.\nSave each row as a file of "
                 "its own.");
  }

  absl::Status Encode() {
    if (settings_.start_tokens().empty() || settings_.start_tokens(0) < 0) {
      return Error(Reason::kBadUsage, "the generation has no first token.");
    }
    std::vector<Feeds> all;
    for (size_t i = 0; i < samples_->size(); ++i) {
      ABSL_ASSIGN_OR_RETURN(all.emplace_back(), samples_->Read(i));
    }
    ABSL_ASSIGN_OR_RETURN(const std::vector<Feeds> outputs, encoder_->Run(all));
    const ModelInput* mask = InputFor(v1::ROLE_MASK, *encoder_);
    for (size_t i = 0; i < all.size(); ++i) {
      if (outputs[i].empty() || outputs[i].front().parts.size() != 1) {
        return Error(Reason::kBadSample, "the encoder's first output is no tensor.");
      }
      ABSL_RETURN_IF_ERROR(CheckIsOneRow(outputs[i].front().parts.front(), i));
      Text& text = texts_.emplace_back(i, Ints{settings_.start_tokens(0)});
      text.encoded = {outputs[i].front()};
      std::ranges::copy_if(all[i], std::back_inserter(text.encoded), [&](const NamedValue& it) {
        return mask != nullptr && it.name == mask->name;
      });
    }
    return absl::OkStatus();
  }

  absl::Status TakeOwnTokens() {
    const std::string& name = InputFor(v1::ROLE_TOKENS, *decoder_)->name;
    for (size_t i = 0; i < samples_->size(); ++i) {
      ABSL_ASSIGN_OR_RETURN(const Feeds feeds, samples_->Read(i));
      const auto feed = std::ranges::find(feeds, name, &NamedValue::name);
      if (feed == feeds.end()) continue;
      const Tensor& tokens = feed->parts.front();
      ABSL_RETURN_IF_ERROR(CheckIsOneRow(tokens, i));
      std::vector<double> values(*ElementCount(tokens.dims()));
      ABSL_RETURN_IF_ERROR(ReadReals(*WithNumberType(tokens, DataType::kDouble), 0, values));
      // The sample may be as long as the model can take.
      values.resize(std::max(values.size(), kTokensAfterAText + 1) - kTokensAfterAText);
      texts_.emplace_back(i, Ints(values.begin(), values.end()));
    }
    return absl::OkStatus();
  }

  absl::Status Step(size_t step, size_t steps) {
    const bool has_cache = step > 0 && cached_ != nullptr;
    const Stepper& model = has_cache ? *cached_ : *decoder_;
    // Most texts end after half of the steps.
    const size_t stride =
        1 + (texts_.size() * steps / 2 / (own() == decoder_ ? kMergedRuns : kCachedRuns));
    std::vector<Text*> going;
    std::vector<Feeds> all;
    for (Text& text : texts_) {
      if (text.has_ended) continue;
      going.push_back(&text);
      ABSL_ASSIGN_OR_RETURN(all.emplace_back(), FeedsOf(text, has_cache ? text.seen : 0, model));
      if (has_cache && &model == own() && (step + text.sample) % stride == 0) {
        recording_.steps.push_back(
            {absl::StrCat(samples_->name(text.sample), ", token ", text.tokens.size()),
             [feeds = all.back()] { return feeds; }});
      }
    }
    if (all.empty()) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(const std::vector<Feeds> outputs, model.Run(all));
    const size_t scores = PlaceOfScores(model);
    for (size_t i = 0; i < going.size(); ++i) {
      Text& text = *going[i];
      if (cached_ != nullptr) model.Carry(outputs[i], *cached_, text.caches);
      text.seen = text.tokens.size();
      ABSL_ASSIGN_OR_RETURN(int64_t token, LikeliestNext(outputs[i].at(scores).parts));
      const auto place = static_cast<int>(text.seen);
      const bool is_forced = encoder_ != nullptr && place < settings_.start_tokens_size() &&
                             settings_.start_tokens(place) >= 0;
      if (is_forced) token = settings_.start_tokens(place);
      text.has_ended = !is_forced && std::ranges::count(settings_.end_tokens(), token) > 0;
      if (!text.has_ended) text.tokens.push_back(token);
    }
    return absl::OkStatus();
  }

  // Without a cache, one run gives the scores at every place of a text.
  absl::Status RecordWholeTexts(const std::map<v1::Part, Model>& models) {
    if (own() != encoder_ && own() != decoder_) return absl::OkStatus();
    recording_.are_independent = recording_.steps.empty();
    const ModelInput* features = InputFor(v1::ROLE_FEATURES, *decoder_);
    if (encoder_ != nullptr && features == nullptr) {
      return Error(Reason::kBadSample, "the decoder has no input for the encoder's hidden states.");
    }
    for (const Text& text : texts_) {
      ABSL_ASSIGN_OR_RETURN(Feeds feeds, FeedsOf(text, 0, *decoder_));
      if (own() == decoder_) {
        recording_.steps.push_back({samples_->name(text.sample), [feeds] { return feeds; }});
        continue;
      }
      std::erase_if(feeds, [&](const NamedValue& it) { return it.name == features->name; });
      for (NamedValue& feed : feeds) feed.name.insert(0, kForTheFollower);
      const auto read = [samples = samples_, i = text.sample, feeds]() -> absl::StatusOr<Feeds> {
        ABSL_ASSIGN_OR_RETURN(Feeds both, samples->Read(i));
        both.insert(both.end(), feeds.begin(), feeds.end());
        return both;
      };
      recording_.steps.push_back({samples_->name(text.sample), read});
    }
    if (own() == decoder_) return absl::OkStatus();
    const Model& decoder = decoder_->model();
    recording_.follower = {.model = decoder.Clone(),
                           .encoded = texts_.front().encoded.front().name,
                           .input = features->name,
                           .scores = decoder.graph().outputs()[PlaceOfScores(*decoder_)]->name()};
    if (models.contains(v1::PART_OTHER_DECODER)) {
      recording_.follower->converted = models.at(v1::PART_OTHER_DECODER).Clone();
    }
    return absl::OkStatus();
  }

  const v1::Generation& settings_;
  const TrialSettings& trials_;
  Spill& spill_;
  std::map<v1::Part, Stepper> parts_;
  // Each may be null but `decoder_`. A merged one is `cached_` too.
  const Stepper* encoder_ = nullptr;
  const Stepper* decoder_ = nullptr;
  const Stepper* cached_ = nullptr;
  std::shared_ptr<const Samples> samples_;
  std::vector<Text> texts_;
  Recording recording_;
};

}  // namespace

absl::StatusOr<Recording> RecordGeneration(const std::map<v1::Part, Model>& models,
                                           const v1::Generation& generation,
                                           const TrialSettings& trials, Spill& spill) {
  return Generator(generation, trials, spill).Record(models);
}

}  // namespace onnxmill
