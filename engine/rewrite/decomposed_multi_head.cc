// ONNX Runtime's MultiHeadAttention, and its Attention, which is that with weights.

#include <array>
#include <cmath>

#include "base/text.h"
#include "engine/rewrite/decomposition_rules.h"
#include "engine/tensor/float_cast.h"

namespace onnxmill {
namespace {

class MultiHeadAttention {
 public:
  explicit MultiHeadAttention(NodeBuilder& b) : b_(b), heads_(b.node().Int("num_heads", 0)) {}

  absl::Status Write() {
    ABSL_RETURN_IF_ERROR(CheckFeatures());
    Value* query = ByHead(kQuery, 0, width_);
    Value* key = Appended(kPastKey, ByHead(kKey, heads_ * width_, width_));
    Value* value = Appended(kPastValue, ByHead(kValue, 2 * heads_ * width_, value_width_));
    const float given = b_.node().Float("scale", 0);
    ABSL_ASSIGN_OR_RETURN(
        Value * scale,
        b_.Scalar("scale", given != 0 ? given : 1 / std::sqrt(static_cast<float>(width_))));
    Value* scores = b_.Op("MatMul", {b_.Op("Mul", {query, scale}),
                                     b_.Op("Transpose", {key}, {{"perm", Ints{0, 1, 3, 2}}})});
    ABSL_ASSIGN_OR_RETURN(Value * mask, Mask(key));
    for (Value* term : {b_.input(kAddedToScores), mask}) {
      if (term != nullptr) scores = b_.Op("Add", {scores, term});
    }
    GiveOutput(b_, 1, key);
    GiveOutput(b_, 2, value);
    Value* mixed = b_.Op("MatMul", {b_.Op("Softmax", {scores}, {{"axis", 3}}), value});
    return EndWith(b_, "Reshape", b_.Op("Transpose", {mixed}, {{"perm", Ints{0, 2, 1, 3}}}),
                   b_.Constant("shape", Ints{0, 0, heads_ * value_width_}));
  }

 private:
  enum Input : uint8_t {
    kQuery,
    kKey,
    kValue,
    kBias,
    kPadding,
    kAddedToScores,
    kPastKey,
    kPastValue
  };

  std::optional<int64_t> RankOf(Input input) const { return b_.facts(b_.input(input)).rank(); }

  // Of one head. It is 0 if it is not known.
  int64_t WidthOf(Input input) const {
    const int64_t last = b_.facts(b_.input(input)).size(-1).value_or(0);
    if (RankOf(input) == 4) return last;
    return RankOf(input) == 3 && last % heads_ == 0 ? last / heads_ : 0;
  }

  absl::Status CheckFeatures() {
    constexpr int64_t kMost = 1 << 20;
    if (b_.opset() < 13) return NoRule("it takes opset 13, so put convert_opset(version=13) first");
    for (size_t i = kPastValue + 1; i < b_.node().inputs().size(); ++i) {
      if (b_.input(i) != nullptr) return NoRule("it keeps its cache in place");
    }
    if (b_.input(kKey) == nullptr || b_.input(kValue) == nullptr) {
      return NoRule("its keys and values are packed into one input");
    }
    if (heads_ <= 0 || heads_ > kMost) return NoRule("it lacks the number of its heads");
    width_ = WidthOf(kQuery);
    value_width_ = WidthOf(kValue);
    if (std::min(width_, value_width_) <= 0 || std::max(width_, value_width_) > kMost ||
        RankOf(kQuery) != 3 || RankOf(kKey) != RankOf(kValue)) {
      return NoRule("the size of its heads is not known");
    }
    const bool has_a_form = RankOf(kPadding) >= 1 && RankOf(kPadding) <= 3;
    if (b_.input(kPadding) != nullptr && !has_a_form) {
      return NoRule("the form of its mask is not known");
    }
    return absl::OkStatus();
  }

  // As [batch, heads, length, width]. What comes in that form gets no bias.
  Value* ByHead(Input input, int64_t start_in_bias, int64_t width) {
    Value* value = b_.input(input);
    if (RankOf(input) == 4) return value;
    if (b_.input(kBias) != nullptr) {
      Value* bias = Sliced(b_, b_.input(kBias), 0, start_in_bias, start_in_bias + (heads_ * width));
      value = b_.Op("Add", {value, bias});
    }
    value = b_.Op("Reshape", {value, b_.Constant("shape", Ints{0, 0, heads_, width})});
    return b_.Op("Transpose", {value}, {{"perm", Ints{0, 2, 1, 3}}});
  }

  Value* Appended(Input past, Value* fresh) {
    if (b_.input(past) == nullptr) return fresh;
    return b_.Op("Concat", {b_.input(past), fresh}, {{"axis", 2}});
  }

  Value* Number(int64_t number) { return b_.Constant("number", Tensor::OfInts(Ints{number}, {})); }
  Value* PlacesOn(Value* value, int64_t axis) {
    Value* size = b_.Op("Gather", {b_.Op("Shape", {value}), Number(axis)});
    return b_.Op("Range", {Number(0), size, Number(1)});
  }

  // True for each key that is no padding, in four axes.
  Value* IsNoPadding(Value* key) {
    Value* mask = b_.Op("Cast", {b_.input(kPadding)}, {{"to", DataType::kInt64}});
    if (RankOf(kPadding) > 1) {
      return b_.OnAxes("Unsqueeze", b_.Op("Greater", {mask, Number(0)}),
                       RankOf(kPadding) == 2 ? Ints{1, 2} : Ints{1});
    }
    // The list begins with the length of each sequence.
    Value* lengths = b_.Op("Gather", {mask, PlacesOn(key, 0)});
    return b_.Op("Less", {PlacesOn(key, 2), b_.OnAxes("Unsqueeze", lengths, {1, 2, 3})});
  }

  // What is added for padding and for later keys, or null.
  absl::StatusOr<Value*> Mask(Value* key) {
    const bool is_causal = b_.node().Int("unidirectional", 0) != 0;
    if (!is_causal && b_.input(kPadding) == nullptr) return nullptr;
    const float lowest = LowestOf(b_.facts(b_.input(kQuery)).type.value_or(DataType::kFloat));
    ABSL_ASSIGN_OR_RETURN(Value * mask, b_.Scalar("seen", 0));
    if (b_.input(kPadding) != nullptr) {
      const float filter = std::max(lowest, b_.node().Float("mask_filter_value", -10000));
      ABSL_ASSIGN_OR_RETURN(Value * padding, b_.Scalar("padding", filter));
      mask = b_.Op("Where", {IsNoPadding(key), mask, padding});
    }
    if (!is_causal) return mask;
    // A query's place counts from the end of the past, and the last query sees every key.
    Value* places = b_.OnAxis("Unsqueeze", PlacesOn(b_.input(kQuery), 1), 1);
    Value* last = b_.Op("Sub", {SizeOnAxis(b_, b_.input(kQuery), 1), Number(1)});
    Value* is_bounded = b_.Op("Less", {places, last});
    if (b_.input(kPastKey) != nullptr) {
      places = b_.Op("Add", {places, SizeOnAxis(b_, b_.input(kPastKey), 2)});
    }
    Value* is_later = b_.Op("And", {b_.Op("Greater", {PlacesOn(key, 2), places}), is_bounded});
    ABSL_ASSIGN_OR_RETURN(Value * hidden, b_.Scalar("hidden", lowest));
    return b_.Op("Where", {is_later, hidden, mask});
  }

  NodeBuilder& b_;
  int64_t heads_;
  int64_t width_ = 0;  // Of a head of the queries and the keys.
  int64_t value_width_ = 0;
};

// Null for a mask of one axis that may have the starts of the sequences after their ends.
// MultiHeadAttention does not take that, nor one value for all places.
Value* MaskForHeads(NodeBuilder& b, Value* mask) {
  const Facts facts = b.facts(mask);
  const Node* maker = mask->producer();
  if (maker != nullptr && maker->is("Cast") && maker->inputs().front() != nullptr) {
    maker = maker->inputs().front()->producer();
  }
  if (maker != nullptr && maker->op_type() == "EmbedLayerNormalization") return mask;
  if (facts.rank() == 1) {
    const std::optional<Dims>& input = b.facts(b.input(0)).dims;
    const bool has_ends = (maker != nullptr && maker->is("ReduceSum")) ||
                          (input && !input->empty() && input->front() == facts.dims->front());
    return has_ends ? mask : nullptr;
  }
  if (facts.rank() != 2) return facts.rank() == 3 ? mask : nullptr;
  Value* shape = Sliced(b, b.Op("Shape", {b.input(0)}), 0, 0, 2);
  if (b.input(4) != nullptr) {
    Value* past = Sliced(b, b.Op("Shape", {b.input(4)}), 0, 3, 4);
    shape = b.Op("Add", {shape, b.Op("Mul", {past, b.Constant("length", Ints{0, 1})})});
  }
  return b.Op("Expand", {mask, shape});
}

//   MultiHeadAttention(the three parts of x * w + bias)
absl::Status AttentionWithWeights(NodeBuilder& b) {
  const Node& node = b.node();
  if (b.opset() < 10) return NoRule("it takes opset 10, so put convert_opset(version=13) first");
  for (const char* name : {"do_rotary", "past_present_share_buffer"}) {
    if (node.Int(name, 0) != 0) return NoRule("it sets ", Quote(name));
  }
  const int64_t width = b.facts(b.input(1)).size(1).value_or(0);
  Ints sizes = node.Ints("qkv_hidden_sizes");
  if (sizes.empty()) sizes.assign(3, width / 3);
  if (width == 0 || sizes.size() != 3) return NoRule("the size of its weight is not known");
  Value* mask = b.input(3) != nullptr ? MaskForHeads(b, b.input(3)) : nullptr;
  if (b.input(3) != nullptr && mask == nullptr) {
    return NoRule("the form of its mask is not known, or is its own");
  }
  const bool has_past = b.input(4) != nullptr;
  if (!has_past && b.liveness().IsNeeded(node.optional_output(1))) {
    return NoRule("it gives a cache, and takes none");
  }

  Value* all = b.Op("MatMul", {b.input(0), b.input(1)});
  if (b.input(2) != nullptr) all = b.Op("Add", {all, b.input(2)});
  std::vector<Value*> inputs;
  for (int64_t start = 0; const int64_t size : sizes) {
    inputs.push_back(Sliced(b, all, 2, start, start + size));
    start += size;
  }
  inputs.insert(inputs.end(), {nullptr, mask, b.input(5)});
  for (int64_t i = 0; has_past && i < 2; ++i) {
    inputs.push_back(b.Op("Gather", {b.input(4), b.Constant("part", Tensor::OfInts(Ints{i}, {}))}));
  }
  while (inputs.back() == nullptr) inputs.pop_back();
  Node& heads = b.Add("com.microsoft.MultiHeadAttention", inputs, has_past ? 3 : 1);
  for (const char* name : {"num_heads", "scale", "mask_filter_value", "unidirectional"}) {
    if (const Attribute* it = node.attribute(name)) heads.attributes().push_back({it->proto});
  }
  if (has_past) {
    GiveOutput(b, 1,
               b.Op("Concat",
                    {b.OnAxis("Unsqueeze", heads.outputs()[1], 0),
                     b.OnAxis("Unsqueeze", heads.outputs()[2], 0)},
                    {{"axis", 0}}));
  }
  return EndAs(b, heads.output());
}

constexpr auto kMultiHeadRows = std::to_array<Decomposition>({
    {"com.microsoft.Attention", AttentionWithWeights,
     "num_heads scale mask_filter_value unidirectional qkv_hidden_sizes do_rotary "
     "past_present_share_buffer rotary_embedding_dim",
     0b11},
    {"com.microsoft.MultiHeadAttention",
     [](NodeBuilder& b) { return MultiHeadAttention(b).Write(); },
     "num_heads scale mask_filter_value unidirectional", 0b111},
});

}  // namespace

std::span<const Decomposition> MultiHeadDecompositions() { return kMultiHeadRows; }

}  // namespace onnxmill
