#include "engine/verify/decoder.h"

#include <algorithm>
#include <utility>

#include "engine/ir/types.h"
#include "engine/runtime/sample_types.h"
#include "engine/samples/filled_inputs.h"
#include "engine/samples/roles.h"
#include "engine/verify/reals.h"

namespace onnxmill {
namespace {

// Fewer classes are labels, as a tagger has them.
constexpr int64_t kLeastVocabulary = 64;
constexpr int64_t kMostVocabulary = 1 << 22;

bool IsACache(const ModelInput& input) {
  return input.role == v1::ROLE_CACHE && IsFloat(input.type);
}

// The axis that counts tokens is the last, but in a cache the one before.
bool TakesAnyLength(const ModelInput& input) {
  if (input.has_default || input.type == DataType::kBool) return true;
  const int axis = input.shape ? input.shape->dim_size() - (IsACache(input) ? 2 : 1) : -1;
  return axis >= 0 && !FixedSize(input.shape->dim(axis));
}

std::optional<int64_t> WidthOf(const Value& output) {
  const onnx::TensorShapeProto* shape = ShapeOf(&output.declaration(Role::kOutput)->proto.type());
  return shape != nullptr && shape->dim_size() == 3 ? FixedSize(shape->dim(2)) : std::nullopt;
}

}  // namespace

std::optional<Decoder> Decoder::Of(const Model& model, std::vector<ModelInput> inputs) {
  const auto ids = std::ranges::find(inputs, v1::ROLE_TOKENS, &ModelInput::role);
  if (ids == inputs.end() || !ids->shape || ids->shape->dim_size() != 2 ||
      FixedSize(ids->shape->dim(0)).value_or(1) != 1 ||
      !std::ranges::all_of(inputs, TakesAnyLength)) {
    return std::nullopt;
  }
  Decoder decoder = {.tokens = ids->name, .takes_a_batch = !FixedSize(ids->shape->dim(0))};
  std::optional<int64_t> width;
  for (const Value* output : model.graph().outputs()) {
    const OutputRole role = RoleOf(*output, inputs);
    if (role.role == v1::ROLE_CACHE) decoder.caches[output->name()] = role.fed_to;
    if ((role.role == v1::ROLE_LOGITS || role.role == v1::ROLE_SCORES) && decoder.scores.empty()) {
      decoder.scores = output->name();
      width = WidthOf(*output);
    }
  }
  // A table or a head may be padded. Only a cache shows a decoder whose table cannot be seen.
  const int64_t rows = ids->table_rows.value_or(decoder.caches.empty() ? 0 : width.value_or(0));
  decoder.vocabulary = std::min(rows, width.value_or(rows));
  if (decoder.scores.empty() || decoder.vocabulary < kLeastVocabulary ||
      decoder.vocabulary > kMostVocabulary || 2 * decoder.vocabulary < rows ||
      std::ranges::count_if(inputs, IsACache) != std::ssize(decoder.caches)) {
    return std::nullopt;
  }
  Feeds feeds = {{decoder.tokens, {Tensor::OfInts(Ints{0}, Ints{1, 1})}}};
  if (FillInTheRest(inputs, feeds) != nullptr) return std::nullopt;
  decoder.inputs = std::move(inputs);
  return decoder;
}

Feeds Decoder::FeedsFor(std::span<const int64_t> ids, int64_t rows, Feeds caches) const {
  Feeds feeds = std::move(caches);
  feeds.insert(feeds.begin(), {tokens, {Tensor::OfInts(ids, Ints{rows, std::ssize(ids) / rows})}});
  FillInTheRest(inputs, feeds);
  return feeds;
}

absl::StatusOr<std::vector<uint64_t>> Decoder::CountTokens(const Samples& samples) const {
  std::vector<uint64_t> counts(vocabulary);
  for (size_t i = 0; i < samples.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(const Feeds feeds, samples.Read(i));
    const auto feed = std::ranges::find(feeds, tokens, &NamedValue::name);
    const std::optional<Tensor> numbers =
        feed != feeds.end() ? WithNumberType(feed->parts.front(), DataType::kDouble) : std::nullopt;
    std::vector<double> ids(numbers ? *ElementCount(numbers->dims()) : 0);
    if (numbers) ABSL_RETURN_IF_ERROR(ReadReals(*numbers, 0, ids));
    for (const double id : ids) {
      if (id >= 0 && id < static_cast<double>(vocabulary)) ++counts[static_cast<size_t>(id)];
    }
  }
  return counts;
}

}  // namespace onnxmill
