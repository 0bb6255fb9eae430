#include "passes/precision/fragile_nodes.h"

#include <algorithm>
#include <initializer_list>
#include <ranges>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "base/text.h"
#include "passes/ir/steering.h"
#include "passes/tensor/float_scan.h"
#include "passes/tensor/kernels.h"

namespace onnxmill {
namespace {

// From here on, a constant is taken to stand for infinity whatever its sign.
constexpr float kMaskMagnitude = 1e9F;

bool IsAnyOf(const Node& node, std::initializer_list<std::string_view> op_types) {
  return std::ranges::find(op_types, node.op_type()) != op_types.end();
}

// Its outputs hold values of its inputs, as they are.
bool MovesValues(const Node& node) {
  return IsAnyOf(
      node, {"Cast",           "CastLike",  "Concat",   "Expand",  "Flatten", "Gather",
             "GatherElements", "GatherND",  "Identity", "Pad",     "Reshape", "ScatterElements",
             "ScatterND",      "Slice",     "Split",    "Squeeze", "Tile",    "Transpose",
             "Trilu",          "Unsqueeze", "Where"});
}

template <typename Visit>
void ForEachFloat(std::span<Value* const> values, const ElementTypes& types, Visit visit) {
  for (const Value* value : values) {
    if (types.Holds(value, DataType::kFloat)) visit(*value);
  }
}

// Rotary and sinusoidal embeddings: float16 cannot count past 2048, and has a position of 1000 to
// half a radian.
void KeepAngles(const std::vector<Node*>& nodes, const ElementTypes& types, KeptNodes& kept) {
  ValueSet from_positions;
  for (const Node* node : nodes) {
    const bool begins =
        node->is("Range") ||
        (node->is("Cast") && !types.Holds(node->optional_input(0), DataType::kFloat));
    bool continues = node->is("Constant") || node->is("ConstantOfShape") || MovesValues(*node) ||
                     IsAnyOf(*node, {"Add", "Div", "Einsum", "Exp", "MatMul", "Mul", "Neg", "Pow",
                                     "Reciprocal", "Sub"});
    ForEachFloat(node->inputs(), types, [&](const Value& input) {
      continues &= input.is_constant() || from_positions.contains(&input);
    });
    if (begins || continues) from_positions.insert(node->outputs().begin(), node->outputs().end());
  }
  ValueSet angles;
  for (const Node* node : std::views::reverse(nodes)) {
    const bool takes_angle =
        IsAnyOf(*node, {"Cos", "Sin"}) && from_positions.contains(node->optional_input(0));
    if (!takes_angle && std::ranges::none_of(node->outputs(), [&](auto* output) {
          return angles.contains(output);
        })) {
      continue;
    }
    kept.emplace(node, "it turns positions into angles");
    ForEachFloat(node->inputs(), types, [&](const Value& input) {
      if (from_positions.contains(&input)) angles.insert(&input);
    });
  }
}

class RangeAnalysis {
 public:
  RangeAnalysis(const Model& model, const ElementTypes& types, KeptNodes& kept)
      : types_(types), kept_(kept) {
    for (const Node* node : std::views::reverse(NodesInOrder(model))) {
      ForEachFloat(node->outputs(), types, [&](const Value& output) {
        if (OnlyMasks(output)) only_masks_.insert(&output);
      });
    }
  }

  // `value` holds the values of `content`, of which `largest` has the largest finite magnitude.
  void Examine(const Value& value, const Tensor& content, float largest) {
    const bool is_single = ElementCount(content.dims()) == 1;
    const bool is_negative =
        is_single && content.ReadFloats().value_or(std::vector{0.0F}).front() < 0;
    const bool is_large = largest > kMaxFloat16;
    if (!is_large && (largest == 0 || largest >= kMinNormalFloat16)) return;
    if (is_large && (is_negative || largest >= kMaskMagnitude) && OnlyMasks(value))
      return MarkMask(value);

    const std::string why = absl::StrFormat("%s (%g) is too %s for float16", Quote(value.name()),
                                            largest, is_large ? "large" : "small");
    if (value.producer() != nullptr) kept_.emplace(value.producer(), why);
    for (const Use& use : value.uses()) {
      if (is_large) {
        if (!is_single || !IsLooseBound(use, is_negative))
          KeepFrom(*use.node, why, PassesOnLarge, large_);
      } else if (is_single || (use.index < 2 && !IsAnyOf(*use.node, {"Add", "Sub"}))) {
        // Any other is a bias that has all but vanished in float32 too.
        KeepFrom(*use.node, why, PassesOnSmall, small_, is_single);
        if (is_single) KeepSquaresBefore(*use.node, why);
      }
    }
  }

  ValueSet TakeMasks() && { return std::move(masks_); }

 private:
  using NodeSet = absl::flat_hash_set<const Node*>;

  static bool CarriesMask(const Node& node) {
    return MovesValues(node) || IsAnyOf(node, {"Add", "Clip", "Max", "Min", "Mul", "Neg", "Sub"});
  }
  static bool PassesOnLarge(const Node& node) {
    return CarriesMask(node) || IsAnyOf(node, {"Abs", "Ceil", "Floor", "Pow", "Relu", "Round"});
  }
  static bool PassesOnSmall(const Node& node) {
    return MovesValues(node) || IsAnyOf(node, {"Pow", "Reciprocal", "Sqrt"});
  }

  // A bound that no float16 reaches does the same when it is clamped.
  static bool IsLooseBound(const Use& use, bool is_negative) {
    if (use.node->is("Clip")) return use.index == (is_negative ? 1 : 2);
    return use.node->is(is_negative ? "Max" : "Min");
  }

  // Whether all that follows from `value` needs to know of a very low number only that it is one.
  bool OnlyMasks(const Value& value) const {
    if (const Declaration* output = value.declaration(Role::kOutput)) {
      const Node* parent = output->graph->parent();
      if (parent == nullptr || !parent->is("If")) return false;
      const std::vector<Value*> returned = output->graph->outputs();
      const size_t index = std::ranges::find(returned, &value) - returned.begin();
      if (!only_masks_.contains(parent->optional_output(index))) return false;
    }
    return std::ranges::all_of(value.uses(), [&](const Use& use) {
      const Node& node = *use.node;
      if (absl::StrContains(node.op_type(), "Attention")) return use.index > 2;
      if (IsAnyOf(node, {"ArgMax", "Equal", "LogSoftmax", "MaxPool", "ReduceMax", "Shape", "Size",
                         "Softmax"}))
        return true;
      bool carries = CarriesMask(node);
      ForEachFloat(node.outputs(), types_,
                   [&](const Value& output) { carries &= only_masks_.contains(&output); });
      return carries;
    });
  }

  void MarkMask(const Value& first) {
    for (std::vector<const Value*> pending = {&first}; !pending.empty();) {
      const Value& value = *pending.back();
      pending.pop_back();
      if (!masks_.insert(&value).second) continue;
      const auto add = [&](const Value& output) { pending.push_back(&output); };
      if (value.is_output()) ForEachFloat(value.graph().parent()->outputs(), types_, add);
      for (const Use& use : value.uses()) {
        if (CarriesMask(*use.node)) ForEachFloat(use.node->outputs(), types_, add);
      }
    }
  }

  // Keeps `first`, and what reads from it up to the first node that may restore a usual size.
  void KeepFrom(const Node& first, const std::string& why, bool (*passes_on)(const Node&),
                NodeSet& followed, bool follow_first = false) {
    for (std::vector<const Node*> pending = {&first}; !pending.empty();) {
      const Node& node = *pending.back();
      pending.pop_back();
      kept_.emplace(&node, why);
      const bool goes_on =
          passes_on(node) || (follow_first && &node == &first && node.subgraphs().empty());
      if (!goes_on || !followed.insert(&node).second) continue;
      ForEachFloat(node.outputs(), types_, [&](const Value& output) {
        for (const Use& use : output.uses()) {
          if (!use.node->is("Shape")) pending.push_back(use.node);
        }
      });
    }
  }

  // An epsilon is added to a variance or a norm, whose squares leave float16's range at 256.
  void KeepSquaresBefore(const Node& node, const std::string& why) {
    for (std::vector<const Node*> pending = {&node}; !pending.empty();) {
      const Node& reader = *pending.back();
      pending.pop_back();
      ForEachFloat(reader.inputs(), types_, [&](const Value& input) {
        const Node* maker = input.producer();
        if (maker == nullptr) return;
        const bool squares =
            IsAnyOf(*maker, {"Pow", "ReduceL2", "ReduceSumSquare"}) ||
            (maker->is("Mul") && maker->optional_input(0) == maker->optional_input(1));
        const bool sums = IsAnyOf(*maker, {"GlobalAveragePool", "ReduceMean", "ReduceSum",
                                           "Reshape", "Sqrt", "Unsqueeze"});
        if (squares || sums) kept_.emplace(maker, why);
        if (sums && before_.insert(maker).second) pending.push_back(maker);
      });
    }
  }

  const ElementTypes& types_;
  KeptNodes& kept_;
  ValueSet only_masks_;
  ValueSet masks_;
  NodeSet large_;
  NodeSet small_;
  NodeSet before_;
};

}  // namespace

void KeepExactArithmetic(const Model& model, const ElementTypes& types, TypeChange& change) {
  const ValueSet steering = FindSteeringValues(model, NeedsFullPrecision);
  const std::vector<Node*> nodes = NodesInOrder(model);
  for (const Node* node : nodes) {
    // A comparison or a Cast to an integer steers by its input.
    if (!EndsSteering(*node) && std::ranges::any_of(node->outputs(), [&](auto* output) {
          return steering.contains(output);
        })) {
      change.kept.emplace(node, "it decides a shape, an index or a quantization grid");
    }
  }
  for (const Value* input : model.graph().inputs()) {
    if (steering.contains(input)) change.kept_interface.insert(input);
  }
  KeepAngles(nodes, types, change.kept);
}

absl::StatusOr<ValueSet> KeepOutOfRangeArithmetic(const Model& model, const ElementTypes& types,
                                                  const Execution& execution, TypeChange& change) {
  std::vector<std::pair<const Value*, Tensor>> constants;
  std::vector<PayloadPtr> payloads;
  for (const Graph* graph : model.AllGraphs()) {
    for (const Value* value : graph->values()) {
      std::optional<Tensor> content =
          value->is_initializer() ? value->initializer() : value->constant();
      const Node* producer = value->producer();
      const Attribute* fill = producer != nullptr && producer->is("ConstantOfShape")
                                  ? producer->attribute("value")
                                  : nullptr;
      if (fill != nullptr && !fill->tensors.empty()) content = fill->tensors.front();
      if (!content || content->type() != DataType::kFloat) continue;
      payloads.push_back(content->payload());
      constants.emplace_back(value, *std::move(content));
    }
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<float> largest, MaxFiniteMagnitudes(payloads, execution));
  RangeAnalysis analysis(model, types, change.kept);
  for (size_t i = 0; i < constants.size(); ++i) {
    const auto& [value, content] = constants[i];
    if (value->is_overridable() && largest[i] > kMaxFloat16) {
      // It reaches its readers through a Cast, which does not clamp.
      for (const Use& use : value->uses())
        change.kept.emplace(use.node, "its input's default is too large for float16");
    }
    analysis.Examine(*value, content, largest[i]);
    const bool is_out_of_range =
        largest[i] > kMaxFloat16 || (largest[i] > 0 && largest[i] < kMinNormalFloat16);
    if (is_out_of_range && (value->is_input() || value->is_output()))
      change.kept_interface.insert(value);
  }
  return std::move(analysis).TakeMasks();
}

}  // namespace onnxmill
