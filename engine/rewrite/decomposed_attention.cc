// Attention. In ONNX Runtime's GroupQueryAttention, each sequence of a batch has a past of its own
// length, and the cache may be longer than any, so new keys and values are scattered into it and
// not appended.

#include <array>
#include <cmath>
#include <limits>

#include "base/text.h"
#include "engine/rewrite/decomposition_rules.h"
#include "engine/tensor/kernels.h"

namespace onnxmill {
namespace {

class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(NodeBuilder& b)
      : b_(b), heads_(b.node().Int("num_heads", 0)), groups_(b.node().Int("kv_num_heads", 0)) {}

  absl::Status Write() {
    ABSL_RETURN_IF_ERROR(CheckFeatures());
    ABSL_RETURN_IF_ERROR(FindSizes());
    ABSL_ASSIGN_OR_RETURN(zero_, b_.Scalar("zero", 0));
    FindPlaces();
    auto [query, key, value] = Heads();
    if (b_.node().Int("do_rotary", 0) != 0) {
      Value* positions = b_.input(kPositions) != nullptr ? b_.input(kPositions) : places_;
      cos_ = b_.OnAxis("Unsqueeze", b_.Op("Gather", {b_.input(kCos), positions}), 1);
      sin_ = b_.OnAxis("Unsqueeze", b_.Op("Gather", {b_.input(kSin), positions}), 1);
      query = Rotated(query);
      key = Rotated(key);
    }
    key = Cached(key, b_.input(kPastKey));
    value = Cached(value, b_.input(kPastValue));
    ABSL_ASSIGN_OR_RETURN(Value * shares, Shares(query, key));
    GiveOutput(b_, 1, key);
    GiveOutput(b_, 2, value);
    Value* mixed = b_.Op("MatMul", {shares, b_.OnAxis("Unsqueeze", value, 2)});
    mixed = b_.Op("Transpose", {mixed}, {{"perm", Ints{0, 3, 1, 2, 4}}});
    return EndWith(b_, "Reshape", mixed, b_.Constant("shape", Ints{0, 0, heads_ * width_}));
  }

 private:
  enum Input : uint8_t {
    kQuery,
    kKey,
    kValue,
    kPastKey,
    kPastValue,
    kLastPlaces,
    kTotal,
    kCos,
    kSin,
    kPositions
  };

  absl::Status CheckFeatures() const {
    const Node& node = b_.node();
    if (b_.opset() < 13) return NoRule("it takes opset 13, so put convert_opset(version=13) first");
    for (size_t i = kPositions + 1; i < node.inputs().size(); ++i) {
      if (b_.input(i) != nullptr) return NoRule("it has a bias, a sink or a quantized cache");
    }
    // Versions of ONNX Runtime differ by one on how far a window reaches.
    if (node.Int("local_window_size", -1) >= 0) return NoRule("it sets \"local_window_size\"");
    for (const char* name : {"smooth_softmax", "qk_output"}) {
      if (node.Int(name, 0) > 0) return NoRule("it sets ", Quote(name));
    }
    const bool is_whole = b_.input(kLastPlaces) != nullptr && b_.input(kTotal) != nullptr &&
                          (b_.input(kKey) == nullptr) == (b_.input(kValue) == nullptr) &&
                          heads_ > 0 && heads_ < (1 << 20) && groups_ > 0 && heads_ % groups_ == 0;
    return is_whole ? absl::OkStatus() : NoRule("it lacks an input or the number of its heads");
  }

  absl::Status FindSizes() {
    const int64_t in_query = heads_ + (b_.input(kKey) == nullptr ? 2 * groups_ : 0);
    width_ = b_.facts(b_.input(kPastKey))
                 .size(3)
                 .value_or(b_.facts(b_.input(kQuery)).size(2).value_or(0) / in_query);
    pairs_ = b_.facts(b_.input(kCos)).size(1).value_or(0);
    const bool rotates = b_.node().Int("do_rotary", 0) != 0;
    const bool is_known = width_ > 0 && width_ < (1 << 20) && (!rotates || pairs_ > 0);
    return is_known ? absl::OkStatus() : NoRule("the size of its heads is not known");
  }

  Value* Number(int64_t number) {
    return b_.Constant("number", Tensor::OfInts(std::array{number}, {}));
  }
  Value* SizeOf(Value* value, int64_t axis) {
    return b_.Op("Gather", {b_.Op("Shape", {value}), Number(axis)});
  }
  Value* UpTo(Value* end) { return b_.Op("Range", {Number(0), end, Number(1)}); }
  Value* Shaped(Value* value, const Ints& shape) {
    return b_.Op("Reshape", {value, b_.Constant("shape", shape)});
  }
  Value* AsInt64(Value* value) { return b_.Op("Cast", {value}, {{"to", DataType::kInt64}}); }

  // A first prompt has no past, even where padding makes it longer than a sequence.
  void FindPlaces() {
    Value* length = SizeOf(b_.input(kQuery), 1);
    Value* ends = b_.Op("Add", {Shaped(AsInt64(b_.input(kLastPlaces)), {-1, 1}), Number(1)});
    Value* past = b_.Op("Max", {b_.Op("Sub", {ends, length}), Number(0)});
    places_ = b_.Op("Add", {past, UpTo(length)});
    if (b_.input(kPastKey) == nullptr) {
      slots_ = UpTo(length);
      return;
    }
    Value* had = SizeOf(b_.input(kPastKey), 2);
    Value* room = b_.Op("Max", {had, Shaped(AsInt64(b_.input(kTotal)), {})});
    slots_ = UpTo(room);
    is_past_ = b_.OnAxes("Unsqueeze", b_.Op("Less", {slots_, past}), {1, 3});
    growth_ =
        b_.Op("Mul", {b_.Op("Sub", {room, had}), b_.Constant("end", Ints{0, 0, 0, 0, 0, 0, 1, 0})});
  }

  // Query, key and value, each as [batch, heads, length, width].
  std::array<Value*, 3> Heads() {
    const auto split = [&](Input input, int64_t count) {
      return b_.Op("Transpose", {Shaped(b_.input(input), {0, 0, count, width_})},
                   {{"perm", Ints{0, 2, 1, 3}}});
    };
    if (b_.input(kKey) != nullptr) {
      return {split(kQuery, heads_), split(kKey, groups_), split(kValue, groups_)};
    }
    Value* all = split(kQuery, heads_ + (2 * groups_));
    return {Sliced(b_, all, 1, 0, heads_), Sliced(b_, all, 1, heads_, heads_ + groups_),
            Sliced(b_, all, 1, heads_ + groups_, heads_ + (2 * groups_))};
  }

  Value* Rotated(Value* x) {
    const bool interleaves = b_.node().Int("rotary_interleaved", 0) != 0;
    Value* real = interleaves ? Sliced(b_, x, 3, 0, 2 * pairs_, 2) : Sliced(b_, x, 3, 0, pairs_);
    Value* imaginary =
        interleaves ? Sliced(b_, x, 3, 1, 2 * pairs_, 2) : Sliced(b_, x, 3, pairs_, 2 * pairs_);
    Value* first = b_.Op("Sub", {b_.Op("Mul", {real, cos_}), b_.Op("Mul", {imaginary, sin_})});
    Value* second = b_.Op("Add", {b_.Op("Mul", {real, sin_}), b_.Op("Mul", {imaginary, cos_})});
    if (interleaves) {
      first = b_.OnAxis("Unsqueeze", first, 4);
      second = b_.OnAxis("Unsqueeze", second, 4);
    }
    Value* turned = b_.Op("Concat", {first, second}, {{"axis", -1}});
    if (interleaves) turned = Shaped(turned, {0, 0, 0, 2 * pairs_});
    if (2 * pairs_ == width_) return turned;
    return b_.Op("Concat", {turned, Sliced(b_, x, 3, 2 * pairs_, width_)}, {{"axis", -1}});
  }

  // The past of each sequence, then what is new, then zeros.
  Value* Cached(Value* fresh, Value* past) {
    if (growth_ == nullptr) return fresh;
    Value* cache = b_.Op("Where", {is_past_, b_.Op("Pad", {past, growth_}), zero_});
    Value* places =
        b_.Op("Expand", {b_.OnAxes("Unsqueeze", places_, {1, 3}), b_.Op("Shape", {fresh})});
    return b_.Op("ScatterElements", {cache, places, fresh}, {{"axis", 2}});
  }

  // As [batch, groups, heads of a group, length, cache].
  absl::StatusOr<Value*> Shares(Value* query, Value* key) {
    const float given = b_.node().Float("scale", 0);
    ABSL_ASSIGN_OR_RETURN(
        Value * scale,
        b_.Scalar("scale", given != 0 ? given : 1 / std::sqrt(static_cast<float>(width_))));
    ABSL_ASSIGN_OR_RETURN(Value * hidden,
                          b_.Scalar("hidden", -std::numeric_limits<float>::infinity()));
    query = Shaped(b_.Op("Mul", {query, scale}), {0, groups_, heads_ / groups_, -1, width_});
    key = b_.OnAxis("Unsqueeze", b_.Op("Transpose", {key}, {{"perm", Ints{0, 1, 3, 2}}}), 2);
    Value* scores = b_.Op("MatMul", {query, key});
    if (const float limit = b_.node().Float("softcap", 0); limit > 0) {
      ABSL_ASSIGN_OR_RETURN(Value * cap, b_.Scalar("cap", limit));
      scores = b_.Op("Mul", {b_.Op("Tanh", {b_.Op("Div", {scores, cap})}), cap});
    }
    Value* is_later = b_.Op("Greater", {slots_, b_.OnAxes("Unsqueeze", places_, {1, 2, 4})});
    return b_.Op("Softmax", {b_.Op("Where", {is_later, hidden, scores})}, {{"axis", -1}});
  }

  NodeBuilder& b_;
  int64_t heads_;
  int64_t groups_;
  int64_t width_ = 0;  // Of a head.
  int64_t pairs_ = 0;  // Of a head's values, that are rotated.
  Value* zero_ = nullptr;
  Value* places_ = nullptr;   // Of the new tokens in the cache, as [batch, length].
  Value* slots_ = nullptr;    // 0, 1, 2 and so on, for each place in the cache.
  Value* is_past_ = nullptr;  // As [batch, 1, cache, 1].
  Value* growth_ = nullptr;   // The pads that bring a past to the length of the cache.
  Value* cos_ = nullptr;
  Value* sin_ = nullptr;
};

constexpr auto kAttentionRows = std::to_array<Decomposition>({
    {"com.microsoft.GroupQueryAttention",
     [](NodeBuilder& b) { return GroupQueryAttention(b).Write(); },
     "num_heads kv_num_heads scale softcap do_rotary rotary_interleaved local_window_size "
     "smooth_softmax qk_output k_quant_type v_quant_type kv_cache_bit_width",
     0b111},
});

}  // namespace

absl::Status SoftenAttentionMask(NodeBuilder& builder) {
  Value* mask = builder.input(3);
  if (builder.facts(mask).type != DataType::kBool) return absl::OkStatus();
  const bool is_half = builder.facts(builder.input(0)).type == DataType::kFloat16;
  const float largest = is_half ? kMaxFloat16 : std::numeric_limits<float>::max();
  ABSL_ASSIGN_OR_RETURN(Value * lowest, builder.Scalar("hidden", -largest));
  ABSL_ASSIGN_OR_RETURN(Value * zero, builder.Scalar("seen", 0));
  builder.node().set_input(3, builder.Op("Where", {mask, zero, lowest}));
  return absl::OkStatus();
}

std::span<const Decomposition> AttentionDecompositions() { return kAttentionRows; }

}  // namespace onnxmill
