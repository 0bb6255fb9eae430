#include "passes/attention/mask.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "engine/analysis/parameters.h"
#include "engine/operators/traits.h"
#include "engine/tensor/float_cast.h"
#include "passes/attention/head_layout.h"

namespace onnxmill {
namespace {

// What a step adds, or the condition by which it hides. Null for any other.
Value* OperandOf(const ScoreStep& step) {
  if (step.kind == ScoreStep::Kind::kAdd) return step.node->inputs()[1 - step.operand];
  return step.kind == ScoreStep::Kind::kHide ? step.node->inputs().front() : nullptr;
}

bool CutsNothing(const Node& node, const Analysis& analysis) {
  const auto cuts = node.is("Slice") ? CutsOf(node, analysis) : std::nullopt;
  return cuts && analysis.Of(node.output()).dims == analysis.Of(node.inputs().front()).dims &&
         std::ranges::all_of(*cuts, [](const SliceAxis& it) { return it.step == 1; });
}

// Each layer of a decoder cuts the mask to the length of its own cache, which is its whole length.
// Without that, all layers share one mask.
Value* Uncut(Value* value, int depth, NodeBuilder& b) {
  const Node* node = value->producer();
  if (node == nullptr || depth == 0 || !b.analysis().IsSound(*node)) return value;
  if (CutsNothing(*node, b.analysis())) return Uncut(node->inputs().front(), depth - 1, b);
  if (!Has(*node, kElementwise) || node->inputs().size() > 3) return value;
  std::vector<Value*> inputs;
  for (Value* input : node->inputs()) inputs.push_back(Uncut(input, depth - 1, b));
  return std::ranges::equal(inputs, node->inputs()) ? value : b.AddCopyOf(*node, inputs).output();
}

Value* InFourAxes(const ScoreStep& step, int64_t heads, NodeBuilder& b) {
  Value* value = Uncut(OperandOf(step), 3, b);
  const Facts facts = b.facts(OperandOf(step));
  if (facts.rank() == 4) return value;
  if (b.facts(step.node->output()).rank() == 3 && facts.rank() == 3 && facts.size(0) != 1) {
    return SplitOffBatch(b, value, heads);
  }
  return b.OnAxes("Unsqueeze", value, AxesFrom(0, 4 - *facts.rank()));
}

}  // namespace

double ScaleOf(const Scores& scores) {
  double scale = 1;
  for (const ScoreStep& it : scores.steps) {
    if (it.kind == ScoreStep::Kind::kScale) scale *= it.number;
  }
  return scale;
}

bool CanWriteMask(const Scores& scores, const Analysis& analysis) {
  bool has_operands = false;
  bool tells_keys_apart = analysis.Of(scores.product->output()).size(-1) == 1;
  for (const ScoreStep& step : scores.steps) {
    if (OperandOf(step) == nullptr) continue;
    const Facts& facts = analysis.Of(OperandOf(step));
    if (!facts.dims) return false;
    has_operands = true;
    tells_keys_apart |= facts.rank() > 0 && facts.size(-1) != 1;
  }
  return !has_operands || tells_keys_apart;
}

bool IsMaskOneForAllHeads(const Scores& scores, const Analysis& analysis) {
  return std::ranges::all_of(scores.steps, [&](const ScoreStep& step) {
    const Facts& facts = analysis.Of(OperandOf(step));
    return OperandOf(step) == nullptr || facts.rank() < 3 || facts.size(-3) == 1;
  });
}

AddedMask WriteMask(const Scores& scores, int64_t heads, NodeBuilder& b) {
  const auto number = [&](double it) {
    return b.Constant("number", *Tensor::Scalar(scores.type, static_cast<float>(it)));
  };
  const double lowest = LowestOf(scores.type);
  Value* mask = nullptr;
  for (const ScoreStep& step : scores.steps) {
    if (step.kind == ScoreStep::Kind::kAdd) {
      Value* term = InFourAxes(step, heads, b);
      if (step.node->is("Sub")) term = b.Op("Neg", {term});
      mask = mask != nullptr ? b.Op("Add", {mask, term}) : term;
    } else if (step.kind == ScoreStep::Kind::kHide) {
      Value* seen = mask != nullptr ? mask : number(0);
      Value* hidden = number(step.number);
      if (step.operand == 2) std::swap(seen, hidden);
      mask = b.Op("Where", {InFourAxes(step, heads, b), seen, hidden});
    } else if (mask != nullptr) {
      const bool scales = step.kind == ScoreStep::Kind::kScale;
      mask = b.Op(scales ? "Mul" : "Max", {mask, number(scales ? step.number : lowest)});
    }
  }
  if (mask == nullptr) return {};

  // A row of nothing but the lowest number averages the values, but ONNX Runtime 1.32 takes that
  // number for minus infinity and gives zeros. So very low numbers are halved. That keeps their
  // order, and leaves any number above a quarter of the lowest alone.
  Value* halved = b.Op("Add", {b.Op("Mul", {mask, number(0.5)}), number(lowest / 8)});
  AddedMask written = {b.Op("Max", {mask, halved})};
  if (!scores.zeroes_nans) return written;
  // Up to ONNX Runtime 1.26, a row of minus infinity gives NaN. A finite one does not.
  Value* is_blind = b.Op("Equal", {b.Reduce("ReduceMax", mask, {-1}), number(-HUGE_VAL)});
  return {b.Op("Max", {written.mask, number(0.75 * lowest)}),
          b.Op("Cast", {b.Op("Not", {is_blind})}, {{"to", scores.type}})};
}

}  // namespace onnxmill
