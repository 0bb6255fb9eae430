// Removes the nodes that return one of their inputs.

#include <algorithm>

#include "passes/simplify/rule_sets.h"

namespace onnxmill {
namespace {

// The one value of all the elements of a constant that is short enough to read.
std::optional<double> UniformValueOf(const Value& value, ConstantReader& reader) {
  const std::optional<Tensor> tensor = value.constant();
  if (!tensor || tensor->byte_size() > 64 * kKiB) return std::nullopt;
  const auto uniform = [](const auto& values) -> std::optional<double> {
    if (values.empty() || std::ranges::count(values, values.front()) != std::ssize(values)) {
      return std::nullopt;
    }
    return static_cast<double>(values.front());
  };
  if (const auto ints = reader.IntsOf(&value)) return uniform(*ints);
  if (const auto floats = reader.FloatsOf(&value)) return uniform(*floats);
  return std::nullopt;
}

// Op(x, c) -> x, if every element of c is the operator's neutral one and c does not enlarge x.
Rewriter::Rule Neutral(double neutral) {
  return [neutral](Match& m) {
    return (m.KeepsDimsOf(m["x"]) || m.facts(m["c"]).rank() == 0) &&
           UniformValueOf(*m["c"], m.reader()) == neutral && m.Forward(m["x"]);
  };
}

bool SameDims(Match& m) { return m.KeepsDimsOf(m["x"]) && m.Forward(m["x"]); }

bool Dropout(Match& m) {
  const bool may_train = m.input(2) != nullptr && m.reader().ScalarOf(m.input(2)) != 0;
  return !may_train && !m.liveness().IsNeeded(m.node().optional_output(1)) && m.Forward(m["x"]);
}

bool Cast(Match& m) {
  return m.result().type && m.result().type == m.facts(m["x"]).type && m.Forward(m["x"]);
}

bool Transpose(Match& m) {
  const std::optional<Ints> perm = PermOf(m.node(), m.analysis());
  return perm && std::ranges::is_sorted(*perm) && m.Forward(m["x"]);
}

// Equal dims are not enough: it may add at one end what it takes from the other.
bool Pad(Match& m) {
  const std::optional<Dims> pads = PadsOf(m.node(), m.analysis());
  return pads && *pads == Dims(pads->size(), 0) && m.Forward(m["x"]);
}

bool Slice(Match& m) {
  const auto cuts = CutsOf(m.node(), m.analysis());
  return cuts && std::ranges::all_of(*cuts, [](const SliceAxis& cut) { return cut.step > 0; }) &&
         SameDims(m);
}

// Concat(a, empty, b) -> Concat(a, b), and Concat(a) -> a.
bool Concat(Match& m) {
  Node& node = m.node();
  const std::optional<int64_t> axis = AxisOf(node.Int("axis", 0), m.result().rank());
  std::vector<Value*> parts;
  for (Value* input : node.inputs()) {
    const Facts& facts = m.facts(input);
    if (!axis || facts.rank() <= *axis || (*facts.dims)[*axis] != 0) parts.push_back(input);
  }
  if (parts.size() <= 1) return m.Forward(parts.empty() ? m.input(0) : parts.front());
  if (parts.size() == node.inputs().size()) return false;
  node.KeepInputs(0);
  for (Value* part : parts) node.set_input(node.inputs().size(), part);
  return true;
}

// Where(all true, a, b) -> a, and Where(all false, a, b) -> b.
bool Where(Match& m) {
  const std::optional<double> condition = UniformValueOf(*m["c"], m.reader());
  if (!condition) return false;
  Value* chosen = m.input(*condition != 0 ? 1 : 2);
  return m.KeepsDimsOf(chosen) && m.Forward(chosen);
}

void EliminateNoOps(Rewriter& rewriter) {
  const auto add = [&](std::string_view pattern, Rewriter::Rule rule) {
    rewriter.Add("no_ops_removed", pattern, std::move(rule));
  };
  add("Identity(x)", [](Match& m) { return m.Forward(m["x"]); });
  add("Dropout<ratio, seed>(x)", Dropout);
  add("Cast|CastLike<to, saturate, round_mode>(x)", Cast);
  add("Reshape|Flatten|Squeeze|Expand|Tile<allowzero, axis, axes>(x)", SameDims);
  add("Transpose<perm>(x)", Transpose);
  add("Pad<mode, pads, value>(x)", Pad);
  add("Slice<starts, ends, axes>(x)", Slice);
  add("Concat<axis>()", Concat);
  add("Split<axis, split, num_outputs>(x)",
      [](Match& m) { return m.node().outputs().size() == 1 && m.Forward(m["x"]); });
  add("Sum|Mean|Min|Max(x)",
      [](Match& m) { return m.node().inputs().size() == 1 && m.Forward(m["x"]); });
  add("Add|Sub|Or(x, #c)", Neutral(0));
  add("Mul|Div|Pow|And(x, #c)", Neutral(1));
  add("Where(#c)", Where);
}

}  // namespace

PassDescriptor EliminateNoOpsPass() {
  return {
      .name = "eliminate_no_ops",
      .summary = "Remove nodes that return their input.",
      .details =
          "Identity; Dropout that does not train and whose mask is unused; Cast, Reshape, Flatten, "
          "Squeeze, Expand, Tile, Transpose, Pad, Slice, Concat, Split and Where that change "
          "nothing; adding 0 and multiplying by 1, unless that broadcasts. Without the addition, "
          "a negative zero stays negative. An Identity stays where an output needs its own name.",
      .reads_weights = true,
      .add_rules = EliminateNoOps,
  };
}

}  // namespace onnxmill
