// Makes one node of two in a row that only move or retype elements.

#include <algorithm>
#include <array>
#include <limits>

#include "passes/simplify/reshape_target.h"
#include "passes/simplify/rule_sets.h"

namespace onnxmill {
namespace {

// A long run of Concats would otherwise copy its inputs at every step.
constexpr size_t kMaxConcatInputs = 256;

// Transpose<q>(Transpose<p>(x)) -> Transpose<p[q]>(x), or x
bool Transposes(Match& m) {
  const std::optional<Ints> first = PermOf(m.producer("inner"), m.analysis());
  std::optional<Ints> perm = PermOf(m.node(), m.analysis());
  if (!first || !perm || first->size() != perm->size()) return false;
  for (int64_t& axis : *perm) axis = (*first)[axis];
  if (std::ranges::is_sorted(*perm)) return m.Forward(m["x"]);
  m.node().set_input(0, m["x"]);
  m.node().SetInts("perm", *perm);
  return true;
}

// A Transpose that moves only axes of size 1 leaves the elements in their order too.
bool KeepsOrder(const Node& node, const Analysis& analysis) {
  if (Has(node, kReshapes)) return true;
  std::optional<Ints> perm = PermOf(node, analysis);
  const std::optional<Dims>& dims = analysis.Of(node.inputs()[0]).dims;
  if (!perm || !dims) return false;
  std::erase_if(*perm, [&](int64_t axis) { return (*dims)[axis] == 1; });
  return std::ranges::is_sorted(*perm);
}

// The axes of size 1 that `longer` has beyond `shorter`, if that is all the difference.
std::optional<Ints> ExtraOnes(const Dims& longer, const Dims& shorter) {
  Ints axes;
  size_t matched = 0;
  for (int64_t axis = 0; axis < std::ssize(longer); ++axis) {
    if (matched < shorter.size() && longer[axis] == shorter[matched]) {
      ++matched;
    } else if (longer[axis] == 1) {
      axes.push_back(axis);
    } else {
      return std::nullopt;
    }
  }
  return matched == shorter.size() ? std::optional(axes) : std::nullopt;
}

// Whether a Reshape gives the same on `x` as on its input. A 0 in its target copies a size.
bool IgnoresInputDims(const Match& m) {
  if (m.node().Int("allowzero", 0) != 0) return true;
  const std::optional<Dims>& target = m.facts(m.input(1)).content;
  const auto dim_of = [&](const Value* value, size_t axis) {
    const std::optional<Dims>& dims = m.facts(value).dims;
    return dims && axis < dims->size() ? std::optional((*dims)[axis]) : std::nullopt;
  };
  for (size_t axis = 0; target && axis < target->size(); ++axis) {
    const Dim entry = (*target)[axis];
    if (entry.is_number() && entry != 0) continue;
    if (!dim_of(m["x"], axis) || dim_of(m["x"], axis) != dim_of(m["inner"], axis)) return false;
  }
  return target.has_value();
}

// Any two of Reshape, Flatten, Squeeze and Unsqueeze -> one, or none
bool Reshapes(Match& m) {
  if (!KeepsOrder(m.node(), m.analysis()) || !KeepsOrder(m.producer("inner"), m.analysis())) {
    return false;
  }
  if (m.KeepsDimsOf(m["x"])) return m.Forward(m["x"]);
  if (m.node().is("Reshape") && IgnoresInputDims(m)) {
    m.node().set_input(0, m["x"]);
    return true;
  }
  const std::optional<Dims>& from = m.facts(m["x"]).dims;
  const std::optional<Dims>& to = m.result().dims;
  if (!to) return false;
  if (from) {
    const bool grows = to->size() > from->size();
    if (const std::optional<Ints> axes = grows ? ExtraOnes(*to, *from) : ExtraOnes(*from, *to)) {
      m.Become(grows ? "Unsqueeze" : "Squeeze", {m["x"]});
      m.SetList("axes", 13, 1, *axes);
      return true;
    }
  }
  const std::optional<Ints> target = ReshapeTarget(from, *to);
  return target && m.Become("Reshape", {m["x"], m.Constant("shape", *target)});
}

// Unsqueeze(Reduce<keepdims=0>(x)) -> Reduce<keepdims=1>(x), on the same axes
bool ReductionAndUnsqueeze(Match& m) {
  const Node* inner = m.PrivateProducer(m["inner"]);
  if (inner == nullptr || !Has(*inner, kReduces) || inner->Int("keepdims", 1) != 0) return false;
  const std::optional<int64_t> rank = m.facts(inner->inputs()[0]).rank();
  const std::optional<Ints> reduced = AxesOf(*inner, 1, rank, m.analysis());
  const std::optional<Ints> restored = AxesOf(m.node(), 1, rank, m.analysis());
  if (!rank || !reduced || !restored || reduced->empty() ||
      !std::ranges::is_permutation(*reduced, *restored)) {
    return false;
  }
  m.BecomeCopyOf(*inner);
  m.node().SetInt("keepdims", 1);
  return true;
}

// The one cut that does `first` and then `second` on an axis, where neither depends on its size.
std::optional<SliceAxis> Joined(const SliceAxis& first, const SliceAxis& second) {
  const auto places = Numbers(std::array{first.start, first.end, second.start, second.end});
  if (first.step != 1 || second.step < 1 || !places || std::ranges::min(*places) < 0) {
    return std::nullopt;
  }
  const auto shifted = [&](int64_t place) {
    return std::min(place, std::numeric_limits<int64_t>::max() - (*places)[0]) + (*places)[0];
  };
  return SliceAxis{first.axis, shifted((*places)[2]), std::min((*places)[1], shifted((*places)[3])),
                   second.step};
}

// Slice(Slice(x)) -> Slice(x), if their parameters are known
bool Slices(Match& m) {
  auto cuts = CutsOf(m.producer("inner"), m.analysis());
  const auto later = CutsOf(m.node(), m.analysis());
  if (!cuts || !later) return false;
  for (const SliceAxis& cut : *later) {
    const auto same_axis = std::ranges::find(*cuts, cut.axis, &SliceAxis::axis);
    if (same_axis == cuts->end()) {
      cuts->push_back(cut);
    } else if (const std::optional<SliceAxis> both = Joined(*same_axis, cut)) {
      *same_axis = *both;
    } else {
      return false;
    }
  }
  Ints starts;
  Ints ends;
  Ints axes;
  Ints steps;
  for (const SliceAxis& cut : *cuts) {
    if (!cut.start.is_number() || !cut.end.is_number()) return false;
    starts.push_back(*cut.start.number());
    ends.push_back(*cut.end.number());
    axes.push_back(cut.axis);
    steps.push_back(cut.step);
  }
  m.Become("Slice", {m["x"]});
  m.SetList("starts", 10, 1, starts);
  m.SetList("ends", 10, 2, ends);
  m.SetList("axes", 10, 3, axes);
  if (steps != Ints(steps.size(), 1)) m.SetList("steps", 10, 4, steps);
  return true;
}

// Concat(a, Concat(b, c)) -> Concat(a, b, c), on one axis
bool Concats(Match& m) {
  Node& node = m.node();
  const auto axis_of = [&](const Node& concat) {
    const int64_t axis = concat.Int("axis", 0);
    return AxisOf(axis, m.result().rank()).value_or(axis);
  };
  std::vector<Value*> parts;
  for (Value* input : node.inputs()) {
    const Node* inner = m.PrivateProducer(input);
    if (inner != nullptr && inner->is("Concat") && axis_of(*inner) == axis_of(node)) {
      parts.insert(parts.end(), inner->inputs().begin(), inner->inputs().end());
    } else {
      parts.push_back(input);
    }
  }
  if (std::ranges::equal(parts, node.inputs()) || parts.size() > kMaxConcatInputs) return false;
  for (size_t i = 0; i < parts.size(); ++i) node.set_input(i, parts[i]);
  return true;
}

// A type holds every value of another if it has no fewer of each of these.
struct NumberFormat {
  DataType type;
  int sign_bits;
  int digits;
  int exponent_bits;
};

constexpr auto kNumberFormats = std::to_array<NumberFormat>({
    {DataType::kBool, 0, 1, 0},
    {DataType::kUint8, 0, 8, 0},
    {DataType::kInt8, 1, 7, 0},
    {DataType::kUint16, 0, 16, 0},
    {DataType::kInt16, 1, 15, 0},
    {DataType::kUint32, 0, 32, 0},
    {DataType::kInt32, 1, 31, 0},
    {DataType::kUint64, 0, 64, 0},
    {DataType::kInt64, 1, 63, 0},
    {DataType::kFloat16, 1, 11, 5},
    {DataType::kBfloat16, 1, 8, 8},
    {DataType::kFloat, 1, 24, 8},
    {DataType::kDouble, 1, 53, 11},
});

const NumberFormat* FormatOf(const Facts& facts) {
  const auto* format = std::ranges::find(kNumberFormats, facts.type, &NumberFormat::type);
  return format != kNumberFormats.end() ? format : nullptr;
}

bool Holds(const NumberFormat& wide, const NumberFormat& narrow) {
  return wide.sign_bits >= narrow.sign_bits && wide.digits >= narrow.digits &&
         wide.exponent_bits >= narrow.exponent_bits;
}

// Cast(Cast(x)) -> Cast(x), or x, if the first loses nothing
bool Casts(Match& m) {
  const NumberFormat* from = FormatOf(m.facts(m["x"]));
  const NumberFormat* between = FormatOf(m.facts(m["inner"]));
  const NumberFormat* to = FormatOf(m.result());
  if (from == nullptr || between == nullptr || to == nullptr || !Holds(*between, *from)) {
    return false;
  }
  if (to == from) return m.Forward(m["x"]);
  // Out of range, a float does not become the integer that an integer does.
  const bool changes_overflow = from->exponent_bits == 0 && between->exponent_bits != 0 &&
                                to->exponent_bits == 0 && !Holds(*to, *from);
  if (changes_overflow) return false;
  m.node().set_input(0, m["x"]);
  return true;
}

void FuseRuns(Rewriter& rewriter) {
  rewriter.Add("runs_fused", "Transpose<perm>(inner=Transpose*<perm>(x))", Transposes);
  rewriter.Add("runs_fused",
               "Reshaping|Transpose<allowzero, axis, axes, perm>("
               "inner=Reshaping|Transpose*<allowzero, axis, axes, perm>(x))",
               Reshapes, "Reshape Squeeze Unsqueeze");
  rewriter.Add("runs_fused", "Unsqueeze<axes>(inner)", ReductionAndUnsqueeze);
  rewriter.Add("runs_fused", "Slice<starts, ends, axes>(inner=Slice*<starts, ends, axes>(x))",
               Slices);
  rewriter.Add("runs_fused", "Concat<axis>()", Concats);
  rewriter.Add("runs_fused",
               "Cast<to, saturate, round_mode>(inner=Cast*<to, saturate, round_mode>(x))", Casts);
}

}  // namespace

PassDescriptor FuseRunsPass() {
  return {
      .name = "fuse_runs",
      .summary = "Make one node of a run of Transposes, reshapes, Slices, Concats or Casts.",
      .details =
          "Reshapes are Reshape, Flatten, Squeeze, Unsqueeze and a Transpose that moves only axes "
          "of size 1. A Cast is skipped only if it loses nothing. A reduction keeps the axes that "
          "an Unsqueeze would put back.",
      .add_rules = FuseRuns,
  };
}

}  // namespace onnxmill
