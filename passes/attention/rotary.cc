#include "passes/attention/rotary.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "engine/analysis/axis_map.h"
#include "engine/analysis/parameters.h"
#include "engine/rewrite/decomposition_rules.h"
#include "engine/rewrite/match.h"
#include "passes/attention/head_layout.h"

namespace onnxmill {
namespace {

constexpr int kMostNodesBehindAngles = 32;
constexpr uint64_t kMostBytesOfATable = 32 * kMiB;

// A range of the last axis of `whole`.
struct Columns {
  Value* whole;
  int64_t begin;
  int64_t end;

  bool operator==(const Columns&) const = default;
};

std::optional<Columns> ColumnsOf(Value* value, const Analysis& analysis) {
  const std::optional<int64_t> size = analysis.Of(value).size(-1);
  if (!size) return std::nullopt;
  Columns columns = {value, 0, *size};
  for (int depth = 0; depth < 4; ++depth) {
    const std::optional<int64_t> begin = StartOnLastAxis(*columns.whole, analysis);
    if (!begin) break;
    columns = {columns.whole->producer()->inputs().front(), columns.begin + *begin,
               columns.end + *begin};
  }
  return columns;
}

// The range that two make up, if the second begins where the first ends.
std::optional<Columns> Joined(const std::optional<Columns>& a, const std::optional<Columns>& b) {
  if (!a || !b || a->whole != b->whole || a->end != b->begin) return std::nullopt;
  return Columns{a->whole, a->begin, b->end};
}

bool HasRowsWithEqualHalves(const Tensor& table, ConstantReader& reader) {
  if (table.byte_size() == 0 || table.byte_size() > kMostBytesOfATable) return false;
  const std::string bytes = reader.Take(table.payload()->ReadAll());
  const size_t half = table.byte_size() / *ElementCount(table.dims()) * table.dims().back() / 2;
  for (size_t at = 0; at < bytes.size(); at += 2 * half) {
    if (bytes.compare(at, half, bytes, at + half, half) != 0) return false;
  }
  return true;
}

// Whether the second half of `axis` repeats the first.
bool HasEqualHalves(const Value& value, int64_t axis, const Analysis& analysis, int& nodes_left) {
  const Facts& facts = analysis.Of(&value);
  if (facts.size(axis) == 1) return true;
  const bool is_last = axis + 1 == facts.rank();
  if (const std::optional<Tensor> table = value.constant()) {
    return is_last && HasRowsWithEqualHalves(*table, analysis.reader());
  }
  const Node* node = value.producer();
  if (node == nullptr || --nodes_left < 0 || Has(*node, kRandom)) return false;
  const Value* first = node->optional_input(0);
  if (node->is("Concat") && AxisOf(node->Int("axis", 0), facts.rank()) == axis) {
    return node->inputs().size() == 2 && first == node->inputs().back();
  }
  if (const Facts& from = analysis.Of(first); Has(*node, kReshapes) && is_last) {
    return from.size(-1) == facts.size(-1) &&
           HasEqualHalves(*first, *from.rank() - 1, analysis, nodes_left);
  }
  const std::optional<AxisMap> map = AxisMapOf(*node, analysis);
  if (!map || value.output_index() >= map->outputs.size() ||
      axis >= std::ssize(map->outputs[value.output_index()])) {
    return false;
  }
  const int64_t label = map->outputs[value.output_index()][axis];
  bool is_traced = false;
  for (size_t input = 0; label != AxisMap::kMixed && input < map->inputs.size(); ++input) {
    for (int64_t own = 0; own < std::ssize(map->inputs[input]); ++own) {
      if (map->inputs[input][own] != label) continue;
      if (!HasEqualHalves(*node->inputs()[input], own, analysis, nodes_left)) return false;
      is_traced = true;
    }
  }
  return is_traced;
}

class RotaryFuser {
 public:
  explicit RotaryFuser(Match& m) : m_(m), last_(&m.node()) {}

  // Either x * cos + Concat(-second, first) * sin, or the two halves by themselves.
  bool Fuse() {
    const std::optional<Columns> first = ColumnsOf(m_["first"], m_.analysis());
    std::optional<Columns> turned = Joined(first, ColumnsOf(m_["second"], m_.analysis()));
    if (!turned || turned->end - first->end != first->end - first->begin ||
        (m_["x"] != nullptr && ColumnsOf(m_["x"], m_.analysis()) != turned)) {
      return false;
    }
    pairs_ = first->end - first->begin;
    const Facts x = m_.facts(turned->whole);
    if (!m_.Requires(x.type == DataType::kFloat || x.type == DataType::kFloat16,
                     "it is not known to be in float32 or float16") ||
        !m_.Requires(FindHeads(x), "it does not turn all heads of four axes alike") ||
        !m_.Requires(AreAngles(m_["cos"]) && AreAngles(m_["sin"]),
                     "the two values of a pair are not known to share an angle")) {
      return false;
    }
    TakeInTheRest(*turned);
    NodeBuilder b(m_.analysis(), *last_);
    std::vector<Value*> replaced(last_->inputs().begin(), last_->inputs().end());
    Write(*turned, b);
    b.Release(std::move(replaced));
    return true;
  }

 private:
  Dims InFourAxes(const Value* angles) const {
    Dims dims = *m_.facts(angles).dims;
    dims.insert(dims.begin(), 4 - dims.size(), 1);
    return dims;
  }

  bool FindHeads(const Facts& x) {
    if (x.rank() != 4 || m_.result().rank() != 4) return false;
    for (const int64_t axis : {1, 2}) {
      const auto spreads = [&](const Value* it) { return InFourAxes(it)[axis] == 1; };
      if (x.size(axis) > 0 && spreads(m_["cos"]) && spreads(m_["sin"])) {
        head_axis_ = axis;
        return std::ranges::none_of(Ints{0, 3 - axis}, [&](int64_t it) {
          return x.size(it) == 1 && m_.result().size(it) != 1;
        });
      }
    }
    return false;
  }

  bool AreAngles(const Value* angles) const {
    const Facts& facts = m_.facts(angles);
    if (m_["x"] == nullptr) return facts.size(-1) == pairs_;
    int nodes_left = kMostNodesBehindAngles;
    return facts.size(-1) == 2 * pairs_ &&
           HasEqualHalves(*angles, *facts.rank() - 1, m_.analysis(), nodes_left);
  }

  // Some models turn only the front of each head, and then append the rest.
  void TakeInTheRest(Columns& turned) {
    const Value& result = *m_.node().output();
    if (!m_.liveness().HasOneReader(result)) return;
    const auto [reader, index] = result.uses().front();
    if (!reader->is("Concat") || index != 0 || reader->inputs().size() != 2 ||
        AxisOf(reader->Int("axis", 0), 4) != 3) {
      return;
    }
    const auto whole = Joined(turned, ColumnsOf(reader->inputs().back(), m_.analysis()));
    if (!whole) return;
    turned = *whole;
    last_ = reader;
  }

  // As [batch, tokens, pairs]. ONNX Runtime does not spread them itself.
  Value* Angles(Value* given, Value* x, int64_t token_axis, NodeBuilder& b) const {
    const int64_t rank = *b.facts(given).rank();
    Value* angles = m_["x"] != nullptr ? Sliced(b, given, -1, 0, pairs_) : given;
    if (rank < 4) angles = b.OnAxes("Unsqueeze", angles, AxesFrom(0, 4 - rank));
    angles = b.OnAxis("Squeeze", angles, head_axis_);
    const Dims own = InFourAxes(given);
    const std::optional<Dims> wanted = b.facts(x).dims;
    if (wanted && own[0] == (*wanted)[0] && own[3 - head_axis_] == (*wanted)[token_axis]) {
      return angles;
    }
    Value* shape = b.Op(
        "Concat", {SizeOnAxis(b, x, 0), SizeOnAxis(b, x, token_axis), b.Constant("one", Ints{1})},
        {{"axis", 0}});
    return b.Op("Expand", {angles, shape});
  }

  // It turns rows where the heads come from those, so that an attention can take them as rows too.
  void Write(const Columns& turned, NodeBuilder& b) const {
    const int64_t width = turned.end - turned.begin;
    const int64_t heads = *b.facts(turned.whole).size(head_axis_);
    Value* x = turned.whole;
    if (b.facts(x).size(-1) != width) x = Sliced(b, x, 3, turned.begin, turned.end);
    const auto start = head_axis_ == 1 ? HeadTrace::Start::kByHead : HeadTrace::Start::kByToken;
    const std::optional<HeadTrace> trace = HeadTrace::Back(*x, {.start = start}, b.analysis());
    const bool has_rows = trace && trace->by_token();
    if (has_rows) {
      x = trace->AsRows(b).value;
    } else if (head_axis_ == 2) {
      x = SwapHeadsAndTokens(b, x);
    }
    const int64_t token_axis = has_rows ? 1 : 2;
    Value* result =
        b.Op("RotaryEmbedding",
             {x, Angles(m_["cos"], x, token_axis, b), Angles(m_["sin"], x, token_axis, b)},
             {{"num_heads", heads}});
    if (width > 2 * pairs_) result->producer()->SetInt("rotary_embedding_dim", 2 * pairs_);
    if (has_rows) result = SplitIntoHeads(b, result, heads, width);
    if (has_rows == (head_axis_ == 1)) result = SwapHeadsAndTokens(b, result);
    b.BecomeCopyOf(*result->producer());
    b.Release({result});
  }

  Match& m_;
  Node* last_;  // The node that becomes the result.
  int64_t pairs_ = 0;
  int64_t head_axis_ = 1;
};

}  // namespace

absl::Status FuseRotaryEmbeddings(Model& model, Analysis& analysis, EditContext& context) {
  ABSL_ASSIGN_OR_RETURN(
      const Pattern pattern,
      Pattern::Parse("{Add(Mul(x, cos), Mul(both=Concat<axis=-1>(Neg(second), first), sin)) |"
                     " Concat<axis=-1>(Sub(Mul(first, cos), Mul(second, sin)),"
                     "                 Add(Mul(second, cos), Mul(first, sin)))}"));
  GrowthBudget no_growth(0);
  for (Node* node : model.graph().NodesInOrder()) {
    if (node->is_removed() || !pattern.CanEndIn(*node)) continue;
    std::string reason;
    const bool is_fused = pattern.Match(*node, analysis, [&](const Bindings& bindings) {
      Match match(analysis, *node, bindings, no_growth);
      const Node& concat = node->is("Concat") ? *node : match.producer("both");
      if (concat.inputs().size() == 2 && RotaryFuser(match).Fuse()) return true;
      if (reason.empty()) reason = match.near_miss();
      return false;
    });
    if (is_fused) context.Count("rotations_fused");
    if (!is_fused && !reason.empty()) context.NoteNearMiss("rotations_fused", reason, *node);
  }
  return absl::OkStatus();
}

}  // namespace onnxmill
