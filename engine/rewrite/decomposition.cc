#include "engine/rewrite/decomposition.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "engine/onnx/definitions.h"
#include "engine/operators/traits.h"
#include "engine/rewrite/decomposition_rules.h"

namespace onnxmill {
namespace {

using DecompositionIndex = absl::flat_hash_map<std::string_view, const Decomposition*>;

DecompositionIndex IndexDecompositions() {
  DecompositionIndex index;
  for (const auto rows : {ActivationDecompositions(), AttentionDecompositions(),
                          EinsumDecompositions(), LayerDecompositions(), MultiHeadDecompositions(),
                          NormalizationDecompositions(), PackedWeightDecompositions()}) {
    for (const Decomposition& row : rows) {
      for (const std::string_view op_type : absl::StrSplit(row.op_types, ' ')) {
        index[op_type] = &row;
      }
    }
  }
  return index;
}

const Decomposition* FindDecomposition(const Node& node) {
  static const absl::NoDestructor kIndex(IndexDecompositions());
  const auto found = kIndex->find(node.full_type());
  return found != kIndex->end() ? found->second : nullptr;
}

// A row of Attention that its mask hides altogether is zeros. The definition in our libonnx, whose
// nodes these are, is older than that rule and gives NaN.
absl::Status ZeroRowsThatSeeNothing(Analysis& analysis, std::vector<Node*>& nodes) {
  const auto softmax =
      std::ranges::find_if(nodes, [](const Node* it) { return it->is("Softmax"); });
  if (softmax == nodes.end()) return absl::OkStatus();
  NodeBuilder b(analysis, **softmax);
  const std::optional<DataType> type = b.facts(b.input(0)).type;
  if (!type) return NoRule("the type of its input is not known");
  const auto number = [&](std::string_view role, float value) {
    return b.Constant(
        role, Tensor::Scalar(*type, value).value_or(Filled(value, DataType::kBfloat16, {})));
  };
  Value* sees_nothing =
      b.Op("Equal", {b.Reduce("ReduceMax", b.input(0), {-1}), number("hidden", -INFINITY)});
  Value* shares = b.AddCopyOf(b.node()).output();
  b.Become("Where", {sees_nothing, number("zero", 0), shares});
  nodes.insert(softmax, b.added().begin(), b.added().end());
  return absl::OkStatus();
}

}  // namespace

Tensor Filled(float value, DataType type, const Ints& dims) {
  return Tensor::OfFloats(std::vector<float>(*ElementCount(dims), value), dims).AsFloats(type);
}

void GiveOutput(NodeBuilder& b, size_t index, Value* result) {
  Value* output = b.node().optional_output(index);
  if (output == nullptr) return;
  b.node().set_output(index, nullptr);
  b.Define(*output, "Identity", {result});
}

Value* Sliced(NodeBuilder& b, Value* value, int64_t axis, int64_t start, int64_t end,
              int64_t step) {
  return b.Op("Slice", {value, b.Constant("start", Ints{start}), b.Constant("end", Ints{end}),
                        b.Constant("axis", Ints{axis}),
                        step != 1 ? b.Constant("step", Ints{step}) : nullptr});
}

Value* SizeOnAxis(Builder& b, Value* value, int64_t axis) {
  return b.Op("Gather", {b.Op("Shape", {value}), b.Constant("axis", Ints{axis})});
}

bool HasDecomposition(const Node& node) {
  const Decomposition* row = FindDecomposition(node);
  return row != nullptr && row->since <= node.graph().opset();
}

absl::Status Decompose(NodeBuilder& builder) {
  const Node& node = builder.node();
  const Decomposition* row = FindDecomposition(node);
  if (row == nullptr) return NoRule("the operator is new there");
  if (builder.input(0) == nullptr || node.optional_output(0) == nullptr) {
    return NoRule("it lacks its first input or output");
  }
  for (size_t i = 1; i < node.outputs().size(); ++i) {
    if (builder.liveness().IsNeeded(node.outputs()[i]) &&
        (i >= 32 || (row->outputs >> i & 1) == 0)) {
      return NoRule("its output ", i, " is used");
    }
  }
  const std::vector<std::string_view> known = absl::StrSplit(row->attributes, ' ');
  for (const Attribute& attribute : node.attributes()) {
    if (std::ranges::count(known, attribute.name()) == 0) {
      return NoRule("it sets ", Quote(attribute.name()));
    }
  }
  return row->rule(builder);
}

absl::StatusOr<std::optional<std::vector<Node*>>> InlineDefinition(NodeBuilder& builder) {
  Node& node = builder.node();
  Graph& graph = builder.graph();
  if (const std::string_view flaw = FlawOfDefinition(builder); !flaw.empty()) {
    return NoRule("ONNX's definition of it ", flaw);
  }
  std::vector<onnx::TypeProto> types;
  for (const Value* input : node.inputs()) types.push_back(ToProto(builder.facts(input)));
  // Most activations got their definitions late. Those take only arithmetic that opset 9 has too,
  // and CastLike.
  const bool is_timeless = (Has(node, kElementwise) || node.is("PRelu")) && graph.opset() >= 9;
  const int64_t opset =
      std::max(graph.opset(), is_timeless ? FirstOpsetWithDefinition(node).value_or(0) : 0);
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Graph> body, DefinitionOf(node, opset, types));
  if (body == nullptr) return std::nullopt;

  const std::vector<Value*> parameters = body->inputs();
  const std::vector<Value*> results = body->outputs();
  body->UndeclareIf(Role::kInput, [](const Declaration&) { return true; });
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (builder.input(i) != nullptr) parameters[i]->MoveUsesTo(*builder.input(i));
  }
  std::vector<Node*> nodes = body->NodesInOrder();
  graph.Absorb(*body, node);

  std::vector<Value*> made;
  for (Node* added : nodes) {
    if (&added->graph() != &graph) continue;
    if (added->is("CastLike") && opset > graph.opset()) {
      const std::optional<DataType> like = builder.facts(added->inputs().back()).type;
      if (!like) return NoRule("the type of its input is not known");
      builder.Become(*added, "Cast", {added->inputs().front()}, {{"to", *like}});
    }
    builder.analysis().Extend(*added);
    // ONNX Runtime does not load a Cast of float16 to float16.
    const std::optional<DataType> type = builder.facts(added->optional_input(0)).type;
    if (Has(*added, kCasts) && type && type == builder.facts(added->output()).type) {
      builder.Become(*added, "Identity", {added->inputs().front()});
    }
    made.insert(made.end(), added->outputs().begin(), added->outputs().end());
  }
  if (node.is("Attention") && (builder.input(3) != nullptr || builder.input(6) != nullptr)) {
    ABSL_RETURN_IF_ERROR(ZeroRowsThatSeeNothing(builder.analysis(), nodes));
  }
  std::ranges::copy(builder.ForwardAll(results), std::back_inserter(nodes));
  builder.Release(std::move(made));
  return nodes;
}

std::string_view FlawOfDefinition(const NodeBuilder& b) {
  const Node& node = b.node();
  const std::optional<DataType> type = b.facts(b.input(0)).type;
  const bool is_integer = type && IsInteger(*type);
  if (node.is("Celu") && node.Float("alpha", 1) < 0) return "is for a positive alpha";
  // An integer is above 1.5 if it is above 1, but not above -1.5 only if it is above -1.
  const auto is_whole = [](float it) { return it == std::trunc(it); };
  const float threshold = node.Float("lambd", 0);
  const bool rounds = !is_whole(node.Float("bias", 0)) || (threshold < 0 && !is_whole(threshold));
  if (node.is("Shrink") && is_integer && rounds) {
    return "rounds its attributes to integers";
  }
  if (node.is("Range") && is_integer && b.facts(b.input(2)).ints() != Ints{1}) {
    return "counts in float32, which may lose the last element";
  }
  return "";
}

}  // namespace onnxmill
