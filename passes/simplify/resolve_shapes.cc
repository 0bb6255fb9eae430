// Replaces arithmetic on shapes by its result, as far as that holds for every input.

#include <algorithm>
#include <map>
#include <tuple>

#include "passes/simplify/reshape_target.h"
#include "passes/simplify/rule_sets.h"

namespace onnxmill {
namespace {

// Gather(Shape(x[batch, 8]), 1) -> 8
bool KnownContent(Match& m) {
  Value* output = m.node().optional_output(0);
  if (!m.facts(output).content || m.node().is("Constant")) return false;
  std::optional<Tensor> content = KnownTensor(m.result());
  if (!content) return false;
  m.MakeConstant(*output, *std::move(content));
  m.Remove(m.node());
  return true;
}

// Gather(Shape(x[batch, 8]), 0), Gather(Shape(y[batch, 4]), 0) -> the first, twice
class RepeatedContent {
 public:
  void Forget() { first_.clear(); }

  bool Apply(Match& m) {
    const Facts& facts = m.facts(m.node().optional_output(0));
    if (!facts.content || m.node().is("Constant")) return false;
    Value*& first = first_[{*facts.type, *facts.dims, *facts.content}];
    if (first == nullptr || !m.node().graph().CanSee(*first)) first = m.node().output();
    return first != m.node().output() && m.CanReplace(*m.node().output(), *first) &&
           m.Forward(first);
  }

 private:
  std::map<std::tuple<DataType, Dims, Dims>, Value*> first_;
};

// Reshape(x[batch, length, 64], Concat(batch, length, 8, 8)) -> Reshape(x, [0, 0, 8, 8])
bool ReshapeToConstant(Match& m) {
  const std::optional<Dims>& given = m.facts(m["shape"]).content;
  if (m["shape"]->is_constant() || !m.result().dims) return false;
  const std::optional<Dims>& from = m.facts(m["x"]).dims;
  std::optional<Ints> target = ReshapeTarget(from, *m.result().dims);
  if (!target && given && std::ranges::count(*given, Dim(-1)) == 1) {
    Dims wanted = *m.result().dims;
    wanted[std::ranges::find(*given, Dim(-1)) - given->begin()] = -1;
    target = ReshapeTarget(from, wanted, true);
  }
  return target && m.Become("Reshape", {m["x"], m.Constant("shape", *target)});
}

// Expand(x[batch, 1], Concat(batch, 8)) -> Expand(x, [1, 8])
bool ExpandToConstant(Match& m) {
  if (m["shape"]->is_constant() || !m.result().dims || !m.facts(m["x"]).dims) return false;
  const Dims& to = *m.result().dims;
  Dims from = *m.facts(m["x"]).dims;
  from.insert(from.begin(), to.size() - from.size(), 1);
  Ints target;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (!to[axis].is_number() && to[axis] != from[axis]) return false;
    target.push_back(to[axis].number().value_or(1));
  }
  return m.Become("Expand", {m["x"], m.Constant("shape", target)});
}

// Unsqueeze(Gather(list, 2), [0]) -> Gather(list, [2])
bool GatherAsList(Match& m) {
  const std::optional<Ints> index = m.facts(m["index"]).ints();
  return index && m.facts(m["index"]).rank() == 0 && m.facts(m["list"]).rank() == 1 &&
         m.result().rank() == 1 && m.Become("Gather", {m["list"], m.Constant("index", *index)});
}

// CastLike(x, float32 y) -> Cast<to = float32>(x), which no longer waits for y.
bool CastToKnownType(Match& m) {
  if (!m.result().type) return false;
  m.node().header().set_op_type("Cast");
  m.node().SetInt("to", static_cast<int64_t>(*m.result().type));
  m.node().KeepInputs(1);
  return true;
}

void ResolveShapes(Rewriter& rewriter) {
  const auto repeated = std::make_shared<RepeatedContent>();
  rewriter.BeforeEachRound([repeated] { repeated->Forget(); });
  rewriter.Add("shapes_resolved", "Any()", KnownContent);
  rewriter.Add("shapes_reused", "Any()", [repeated](Match& m) { return repeated->Apply(m); });
  rewriter.Add("targets_made_constant", "Reshape<allowzero>(x, shape)", ReshapeToConstant);
  rewriter.Add("targets_made_constant", "Expand(x, shape)", ExpandToConstant);
  rewriter.Add("shapes_shortened", "Unsqueeze<axes>(Gather*<axis>(list, #index))", GatherAsList);
  rewriter.Add("types_resolved", "CastLike<saturate, round_mode>()", CastToKnownType, "Cast");
}

}  // namespace

PassDescriptor ResolveShapesPass() {
  return {
      .name = "resolve_shapes",
      .summary = "Replace arithmetic on shapes by its result, where that holds for every input.",
      .details =
          "Follows sizes as expressions in the inputs' dimensions. "
          "What comes out as a number becomes a constant, and an expression is computed only "
          "once. The target of a Reshape or an Expand becomes a constant if one is right at every "
          "size. Two axes of one name count as equal only where a Concat or a MatMul forces it. "
          "Sizes in value_info and outputs are not relied on.",
      .options = {TrustDimNamesOption()},
      .add_rules = ResolveShapes,
  };
}

}  // namespace onnxmill
