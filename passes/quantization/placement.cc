#include "passes/quantization/placement.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace onnxmill {
namespace {

// Empty unless it is a Relu, or a Clip by constants.
std::optional<Interval> ClampOf(const Node& node) {
  if (node.is("Relu")) return Interval{0, INFINITY};
  if (!node.is("Clip")) return std::nullopt;
  Interval clamp = {-INFINITY, INFINITY};
  ConstantReader reader;  // What it cannot read stays a Clip.
  for (const auto& [index, end] : {std::pair(1, &clamp.low), std::pair(2, &clamp.high)}) {
    if (node.optional_input(index) == nullptr) continue;
    const std::optional<double> bound = reader.ScalarOf(node.optional_input(index));
    if (!bound) return std::nullopt;
    *end = static_cast<float>(*bound);
  }
  return clamp;
}

bool ComputesOnIntegers(const Node& node) {
  return IsDefaultDomain(node.domain()) && (Has(node, kHasIntegerKernel) || SharesItsGrid(node)) &&
         !node.inputs().empty() && node.optional_output(0) != nullptr &&
         (node.outputs().size() == 1 ||
          (node.is("Split") && std::ranges::all_of(node.outputs(), std::identity())));
}

}  // namespace

const Value* CodedResultOf(const Node& node) {
  const Value* output = node.optional_output(0);
  const Node* reader = OnlyReaderOf(output);
  const std::optional<Interval> clamp =
      reader != nullptr && !SharesItsGrid(node) ? ClampOf(*reader) : std::nullopt;
  return clamp && clamp->low == 0 && reader->inputs().front() == output ? reader->output() : output;
}

std::vector<const Value*> CodedResultsOf(const Node& node) {
  if (node.is("Split")) return {node.outputs().begin(), node.outputs().end()};
  return {CodedResultOf(node)};
}

Interval UsefulRangeOf(const Value& value) {
  const Node* reader = OnlyReaderOf(&value);
  if (reader != nullptr && reader->is("HardSwish")) return {-3, INFINITY};
  const std::optional<Interval> clamp = reader != nullptr ? ClampOf(*reader) : std::nullopt;
  return clamp ? Interval{std::min(clamp->low, 0.0F), std::max(clamp->high, 0.0F)}
               : Interval{-INFINITY, INFINITY};
}

bool SharesItsGrid(const Node& node) {
  return Has(node, kMovesIntegers) &&
         (!node.is("Resize") ||
          (node.String("mode", "nearest") == "nearest" &&
           node.String("coordinate_transformation_mode", "") != "tf_crop_and_resize"));
}

std::span<Value* const> DataInputsOf(const Node& node) {
  return SharesItsGrid(node) ? node.inputs().first(1) : node.inputs();
}

bool ComesAsIntegers(const Value& value) {
  const Node* node = value.producer();
  // A longer way is rare, and then a few more floats do no harm.
  for (int steps = 0; node != nullptr && steps < 8; ++steps) {
    if (node->is("Conv")) return true;
    const bool has_constant = std::ranges::any_of(
        DataInputsOf(*node), [](const Value* it) { return it == nullptr || it->stored(); });
    if (!ClampOf(*node) && (!ComputesOnIntegers(*node) || has_constant)) break;
    node = node->inputs().front()->producer();
  }
  return false;
}

std::vector<const Node*> IntegerOperators(
    const Model& model, IntegerLayers layers,
    const std::function<bool(const Node&, const Value&)>& may_be_coded) {
  ValueSet made;    // As integers.
  ValueSet wanted;  // As integers, in their own graph.
  for (const IntegerLayer* layer : layers) {
    if (layer->use == WeightUse::kFilters) made.insert(CodedResultOf(*layer->node));
    if (layer->weight.factors.empty() && &layer->input()->graph() == &layer->node->graph()) {
      wanted.insert(layer->input());
    }
  }
  std::vector<const Node*> able;
  for (const Node* node : model.graph().NodesInOrder()) {
    if (!ComputesOnIntegers(*node)) continue;
    const auto is_at_hand = [&](const Value* it) {
      return (made.contains(it) || wanted.contains(it)) && &it->graph() == &node->graph();
    };
    if (std::ranges::all_of(DataInputsOf(*node), is_at_hand) &&
        std::ranges::any_of(DataInputsOf(*node),
                            [&](const Value* it) { return made.contains(it); }) &&
        may_be_coded(*node, *CodedResultOf(*node))) {
      for (const Value* result : CodedResultsOf(*node)) made.insert(result);
      able.push_back(node);
    }
  }
  // What leads to no layer stays float: boxes and scores, say, should not share a grid.
  std::vector<const Node*> chosen;
  for (const Node* node : able | std::views::reverse) {
    if (std::ranges::none_of(CodedResultsOf(*node),
                             [&](const Value* it) { return wanted.contains(it); })) {
      continue;
    }
    wanted.insert(DataInputsOf(*node).begin(), DataInputsOf(*node).end());
    chosen.push_back(node);
  }
  std::ranges::reverse(chosen);
  return chosen;
}

}  // namespace onnxmill
