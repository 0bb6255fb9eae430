#include "engine/verify/second_step.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/text.h"
#include "engine/samples/filled_inputs.h"

namespace onnxmill {
namespace {

// The first column of a matrix of tokens.
absl::StatusOr<Tensor> FirstTokens(const Tensor& tokens) {
  if (tokens.rank() != 2 || tokens.byte_size() == 0) return tokens;
  ABSL_ASSIGN_OR_RETURN(const std::string all, tokens.payload()->ReadAll());
  const size_t row = all.size() / tokens.dims()[0];
  std::string first;
  for (size_t at = 0; at < all.size(); at += row) first.append(all, at, row / tokens.dims()[1]);
  return Tensor(tokens.type(), Ints{tokens.dims()[0], 1}, MemoryPayload(std::move(first)));
}

// Masks, positions and the switch of the cache follow from the lengths of the tokens and the cache.
absl::Status FollowTheCache(std::span<const ModelInput> inputs, StepLength length, Feeds& feeds) {
  const auto input_of = [&](const NamedValue& feed) -> const ModelInput& {
    return *std::ranges::find(inputs, feed.name, &ModelInput::name);
  };
  const auto follows = [](const ModelInput& it) {
    return FollowsFromOtherInputs(it.role) && (it.role != v1::ROLE_CACHE || !IsFloat(it.type));
  };
  Feeds given;
  for (NamedValue& feed : feeds) {
    if (length == StepLength::kOneToken && input_of(feed).role == v1::ROLE_TOKENS) {
      ABSL_ASSIGN_OR_RETURN(feed.parts.front(), FirstTokens(feed.parts.front()));
    }
    if (!follows(input_of(feed))) given.push_back(feed);
  }
  for (NamedValue& feed : feeds) {
    const ModelInput& input = input_of(feed);
    const std::optional<Tensor> filled =
        follows(input) ? FillIn(input, inputs, given) : std::nullopt;
    // A mask that keeps its size is an encoder's, and keeps its padding.
    if (!filled || (input.role == v1::ROLE_MASK &&
                    std::ranges::equal(filled->dims(), feed.parts.front().dims()))) {
      continue;
    }
    feed.parts = {*filled};
  }
  return absl::OkStatus();
}

}  // namespace

bool HasASecondStep(const Pairing& pairing) {
  const auto is_an_input = [&](const auto& source) {
    return std::ranges::count(pairing.original_inputs, source.second, &ModelInput::name) > 0;
  };
  return pairing.rows == 1 && std::ranges::all_of(pairing.sources, is_an_input) &&
         std::ranges::any_of(pairing.outputs, [&](const PairedOutput& it) {
           return !it.fed_to.empty() &&
                  std::ranges::count(pairing.original_inputs, it.fed_to, &ModelInput::name) > 0;
         });
}

Selection SecondStep(const Selection& samples, const Pairing& pairing,
                     std::string PairedOutput::* name, const Reference& outputs,
                     StepLength length) {
  const auto read = [&samples, &pairing, name, &outputs,
                     length](size_t index) -> absl::StatusOr<Feeds> {
    ABSL_ASSIGN_OR_RETURN(Feeds feeds, samples.read(index));
    bool has_cache = false;
    for (const PairedOutput& output : pairing.outputs) {
      const auto feed = std::ranges::find(feeds, output.fed_to, &NamedValue::name);
      std::vector<Tensor> state = outputs.OutputOf(index, output.*name);
      // A merged decoder returns an empty tensor for a cache that stays as it is.
      if (feed == feeds.end() || state.size() != 1 || state.front().byte_size() == 0) continue;
      feed->parts = std::move(state);
      has_cache |= output.role == v1::ROLE_CACHE;
    }
    if (has_cache) ABSL_RETURN_IF_ERROR(FollowTheCache(pairing.original_inputs, length, feeds));
    for (const ModelInput& input : pairing.original_inputs) {
      const auto feed = std::ranges::find(feeds, input.name, &NamedValue::name);
      if (feed == feeds.end() || input.keys || input.Takes(feed->parts.front().dims())) continue;
      return Error(Reason::kCannotConvert, Quote(input.name), " has a fixed size.");
    }
    return feeds;
  };
  return {samples.indices, samples.largest, read};
}

}  // namespace onnxmill
