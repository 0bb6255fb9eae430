// ONNX Runtime's GroupQueryAttention and RotaryEmbedding.

#include <array>
#include <cmath>
#include <limits>

#include "base/text.h"
#include "engine/rewrite/decomposition_rules.h"
#include "engine/tensor/kernels.h"

namespace onnxmill {
namespace {

// A rotary embedding of four axes, the last of which is a head of `width`. It turns the first
// `pairs` pairs of a head's values, each by its own angle.
struct Rotation {
  Value* Of(NodeBuilder& b, Value* x) const {
    Value* real = interleaves ? Sliced(b, x, 3, 0, 2 * pairs, 2) : Sliced(b, x, 3, 0, pairs);
    Value* imaginary =
        interleaves ? Sliced(b, x, 3, 1, 2 * pairs, 2) : Sliced(b, x, 3, pairs, 2 * pairs);
    Value* first = b.Op("Sub", {b.Op("Mul", {real, cos}), b.Op("Mul", {imaginary, sin})});
    Value* second = b.Op("Add", {b.Op("Mul", {real, sin}), b.Op("Mul", {imaginary, cos})});
    if (interleaves) {
      first = b.OnAxis("Unsqueeze", first, 4);
      second = b.OnAxis("Unsqueeze", second, 4);
    }
    Value* turned = b.Op("Concat", {first, second}, {{"axis", -1}});
    if (interleaves) {
      turned = b.Op("Reshape", {turned, b.Constant("shape", Ints{0, 0, 0, 2 * pairs})});
    }
    if (2 * pairs == width) return turned;
    return b.Op("Concat", {turned, Sliced(b, x, 3, 2 * pairs, width)}, {{"axis", -1}});
  }

  Value* cos;
  Value* sin;
  int64_t pairs;
  int64_t width;
  bool interleaves;
};

// ONNX Runtime's. Its input is [batch, length, heads * width] or [batch, heads, length, width], and
// its positions are [batch, length] or only the first.
absl::Status RotaryEmbedding(NodeBuilder& b) {
  const Node& node = b.node();
  if (b.opset() < 13) return NoRule("it takes opset 13, so put convert_opset(version=13) first");
  if (node.Int("is_packed_batching", 0) != 0) return NoRule("it sets \"is_packed_batching\"");
  if (node.Float("scale", 1) != 1) return NoRule("it sets \"scale\"");
  const Facts x = b.facts(b.input(0));
  const bool has_heads = x.rank() == 4;
  const int64_t pairs = b.facts(b.input(2)).size(1).value_or(0);
  const int64_t turned = node.Int("rotary_embedding_dim", 0);
  const int64_t heads = node.Int("num_heads", 0);
  const int64_t last = x.size(-1).value_or(0);
  int64_t width = 2 * pairs;
  if (turned != 0) width = has_heads ? last : last / std::max<int64_t>(heads, 1);
  const std::optional<int64_t> position_rank = b.facts(b.input(1)).rank();
  if ((!has_heads && x.rank() != 3) || !position_rank || b.input(3) == nullptr || pairs <= 0 ||
      width < 2 * pairs || (turned != 0 && (turned != 2 * pairs || (!has_heads && heads <= 0))) ||
      (last != 0 && (has_heads ? last != width : last % width != 0))) {
    return NoRule("the size of its heads is not known, or does not fit its tables");
  }
  Value* positions = b.input(1);
  if (position_rank != 2) {
    const auto number = [&](int64_t it) {
      return b.Constant("number", Tensor::OfInts(Ints{it}, {}));
    };
    Value* length = b.Op("Gather", {b.Op("Shape", {b.input(0)}), number(has_heads ? 2 : 1)});
    positions = b.Op("Add", {b.Op("Range", {number(0), length, number(1)}), positions});
    positions = b.OnAxis("Unsqueeze", positions, 0);
  }
  const auto rows_of = [&](Value* table) {
    return b.OnAxis("Unsqueeze", b.Op("Gather", {table, positions}), has_heads ? 1 : 2);
  };
  const Rotation rotation = {rows_of(b.input(2)), rows_of(b.input(3)), pairs, width,
                             node.Int("interleaved", 0) != 0};
  if (has_heads) return EndAs(b, rotation.Of(b, b.input(0)));
  Value* split = b.Constant("shape", Ints{0, 0, last > 0 ? last / width : -1, width});
  return EndWith(b, "Reshape", rotation.Of(b, b.Op("Reshape", {b.input(0), split})),
                 b.Constant("shape", Ints{0, 0, last > 0 ? last : -1}));
}

// Each sequence of a batch has a past of its own length, and the cache may be longer than any. So
// new keys and values are scattered into the cache, and not appended.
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
      const auto rows_of = [&](Input table) {
        return b_.OnAxis("Unsqueeze", b_.Op("Gather", {b_.input(table), positions}), 1);
      };
      const Rotation rotation = {rows_of(kCos), rows_of(kSin), pairs_, width_,
                                 b_.node().Int("rotary_interleaved", 0) != 0};
      query = rotation.Of(b_, query);
      key = rotation.Of(b_, key);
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
};

constexpr auto kAttentionRows = std::to_array<Decomposition>({
    {"com.microsoft.GroupQueryAttention",
     [](NodeBuilder& b) { return GroupQueryAttention(b).Write(); },
     "num_heads kv_num_heads scale softcap do_rotary rotary_interleaved local_window_size "
     "smooth_softmax qk_output k_quant_type v_quant_type kv_cache_bit_width",
     0b111},
    {"com.microsoft.RotaryEmbedding", RotaryEmbedding,
     "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
});

}  // namespace

std::span<const Decomposition> AttentionDecompositions() { return kAttentionRows; }

}  // namespace onnxmill
