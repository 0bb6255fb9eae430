#include "passes/precision/range_analysis.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <ranges>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "base/text.h"
#include "passes/precision/value_flow.h"
#include "passes/tensor/float_scan.h"
#include "passes/tensor/kernels.h"

namespace onnxmill {
namespace {

// From here on, a constant may stand for infinity.
constexpr double kMaskMagnitude = 1e9;

bool CarriesMask(const Node& node) {
  return MovesValues(node) ||
         IsAnyOf(node, {"Add", "Clip", "Max", "MaxPool", "Min", "Mul", "Neg", "ReduceMax", "Sub"});
}

bool PassesOnLarge(const Node& node) {
  return CarriesMask(node) || IsAnyOf(node, {"Abs", "Ceil", "Floor", "Pow", "Relu", "Round"});
}

bool PassesOnSmall(const Node& node) {
  return MovesValues(node) || IsAnyOf(node, {"Pow", "Reciprocal", "Sqrt"});
}

// The others are sizes, indices or a type to take.
bool IsData(const Use& use) {
  return use.index == 0 || !MovesValues(*use.node) || IsAnyOf(*use.node, {"Concat", "Where"}) ||
         (use.index == 2 && IsAnyOf(*use.node, {"Pad", "ScatterElements", "ScatterND"}));
}

// What is known of a constant.
struct Magnitude {
  double largest = 0;  // Finite magnitude.
  std::optional<double> only_value;

  bool is_large() const { return largest > kMaxFloat16; }
  bool is_small() const { return largest > 0 && largest < kMinNormalFloat16; }
};

template <typename Number>
Magnitude MagnitudeAs(const Tensor& tensor) {
  const std::string bytes = tensor.payload()->ReadAll().value_or("");
  Magnitude size;
  for (size_t at = 0; at < bytes.size(); at += sizeof(Number)) {
    Number stored{};
    std::memcpy(&stored, &bytes[at], sizeof(stored));
    const auto number = static_cast<double>(stored);
    if (std::isfinite(number)) size.largest = std::max(size.largest, std::abs(number));
    size.only_value = at == 0 || size.only_value == number ? std::optional(number) : std::nullopt;
  }
  return size;
}

// Of a tensor that is not big.
Magnitude MagnitudeOf(const Tensor& tensor) {
  if (tensor.type() == DataType::kFloat) return MagnitudeAs<float>(tensor);
  if (tensor.type() == DataType::kDouble) return MagnitudeAs<double>(tensor);
  if (tensor.type() == DataType::kInt64) return MagnitudeAs<int64_t>(tensor);
  return tensor.type() == DataType::kInt32 ? MagnitudeAs<int32_t>(tensor) : Magnitude();
}

class RangeAnalysis {
 public:
  RangeAnalysis(const Model& model, const ElementTypes& types, TypeChange& change)
      : types_(types), change_(change) {
    for (const Graph* graph : model.AllGraphs()) {
      const Node* parent = graph->parent();
      if (parent == nullptr) continue;
      // A body returns what only it reads first.
      const std::vector<Value*> returned = graph->outputs();
      for (size_t back = 1; back <= std::min(returned.size(), parent->outputs().size()); ++back) {
        becomes_[returned[returned.size() - back]] =
            parent->outputs()[parent->outputs().size() - back];
      }
    }
    for (const Node* node : std::views::reverse(NodesInOrder(model))) {
      ForEachFloat(node->outputs(), types, [&](const Value& output) {
        if (OnlyMasks(output)) only_masks_.insert(&output);
      });
    }
  }

  void ExamineConstant(const Value& value, const Magnitude& size) {
    if (!size.is_large() && !size.is_small()) return;
    const bool is_float = types_.Holds(&value, DataType::kFloat);
    // Any other reaches its readers through a Cast, which does not clamp.
    const bool can_clamp = is_float && (!value.is_initializer() || value.is_constant());
    if (can_clamp && size.largest >= kMaskMagnitude && OnlyMasks(value)) return MarkMask(value);

    const std::string why = absl::StrFormat("%s (%g) is too %s for float16", Quote(value.name()),
                                            size.largest, size.is_large() ? "large" : "small");
    if (is_float && value.producer() != nullptr) Keep(*value.producer(), why);
    if (size.is_small()) return KeepAroundSmall(value, size, why);
    if (!is_float) {
      return AtCastsToFloat(value,
                            [&](const Value& cast) { Spread(cast, PassesOnLarge, why, large_); });
    }
    KeepIfReturned(value, PassesOnLarge, why, large_);
    for (const Use& use : value.uses()) {
      if (!can_clamp || !IsLooseBound(use, size)) {
        KeepAndSpread(*use.node, PassesOnLarge, why, large_);
      }
    }
  }

  void ExamineNode(const Node& node) {
    if (node.optional_output(0) == nullptr) return;
    // Before opset 11, a bound is an attribute.
    if (const float least = node.Float("min", 0); node.is("Clip") && Magnitude{least}.is_small()) {
      KeepEpsilonReader(node,
                        absl::StrFormat("a lower bound of %g is too small for float16", least));
    }
    const bool is_total = IsAnyOf(node, {"ConvInteger", "MatMulInteger", "ReduceProd", "Size"});
    if (!is_total || types_.Holds(node.output(), DataType::kFloat)) return;
    const std::string why =
        absl::StrCat("an integer from ", node.Describe(), " may be too large for float16");
    AtCastsToFloat(*node.output(),
                   [&](const Value& cast) { Spread(cast, MovesValues, why, totals_); });
  }

  ValueSet TakeMasks() && { return std::move(masks_); }

 private:
  using Passes = bool (*)(const Node&);

  void Keep(const Node& node, const std::string& why) { change_.kept.emplace(&node, why); }

  // A bound that no float16 reaches does the same when it is clamped.
  static bool IsLooseBound(const Use& use, const Magnitude& size) {
    if (!size.only_value) return false;
    if (use.node->is("Clip")) return use.index == (*size.only_value < 0 ? 1 : 2);
    return use.node->is(*size.only_value < 0 ? "Max" : "Min");
  }

  // The output of its node that a subgraph's output turns into, or null.
  const Value* Becomes(const Value& value) const {
    const auto found = becomes_.find(&value);
    return found == becomes_.end() ? nullptr : found->second;
  }

  // Whether all that follows from `value` needs to know of a very low number only that it is one.
  bool OnlyMasks(const Value& value) const {
    if (value.is_output() &&
        !(only_masks_.contains(Becomes(value)) && Becomes(value)->producer()->is("If"))) {
      return false;
    }
    return std::ranges::all_of(value.uses(), [&](const Use& use) {
      const Node& node = *use.node;
      if (absl::StrContains(node.op_type(), "Attention")) return use.index > 2;
      if (IsAnyOf(node, {"ArgMax", "Equal", "LogSoftmax", "Shape", "Size", "Softmax"})) return true;
      bool carries = CarriesMask(node);
      ForEachFloat(node.outputs(), types_,
                   [&](const Value& output) { carries &= only_masks_.contains(&output); });
      return carries;
    });
  }

  // Visits `first` and what it flows into, once each over all calls with the same `seen`. `follows`
  // says whether it goes on through a use.
  void Flow(
      const Value& first, ValueSet& seen, absl::FunctionRef<bool(const Use&)> follows,
      absl::FunctionRef<void(const Value&)> visit = [](const Value&) {}) const {
    for (std::vector<const Value*> pending = {&first}; !pending.empty();) {
      const Value* value = pending.back();
      pending.pop_back();
      if (value == nullptr || !seen.insert(value).second) continue;
      visit(*value);
      pending.push_back(Becomes(*value));
      for (const Use& use : value->uses()) {
        if (IsData(use) && follows(use)) {
          std::ranges::copy(use.node->outputs(), std::back_inserter(pending));
        }
      }
    }
  }

  void MarkMask(const Value& first) {
    Flow(first, masks_, [](const Use& use) { return CarriesMask(*use.node); });
  }

  // Follows a value of another type to where it becomes float32.
  void AtCastsToFloat(const Value& first, absl::FunctionRef<void(const Value&)> visit) {
    Flow(first, others_, [&](const Use& use) {
      const Value* output = use.node->optional_output(0);
      if (!CarriesMask(*use.node) || !types_.Holds(output, DataType::kFloat)) {
        return CarriesMask(*use.node);
      }
      if (use.node->is("CastLike")) Keep(*use.node, "it casts what may not fit float16");
      if (IsAnyOf(*use.node, {"Cast", "CastLike"})) visit(*output);
      return false;
    });
  }

  // So that no Cast to float16 comes between it and what it becomes.
  void KeepHolder(const Value& value, const std::string& why) {
    if (!value.is_output()) return;
    change_.kept_interface.insert(&value);
    if (const Node* parent = value.graph().parent()) Keep(*parent, why);
  }

  // Keeps what reads from `first`, up to and with the first node that may restore a usual size.
  void Spread(const Value& first, Passes passes_on, const std::string& why, ValueSet& seen) {
    const auto keep = [&](const Use& use) {
      if (!IsAnyOf(*use.node, {"Shape", "Size"})) Keep(*use.node, why);
      return passes_on(*use.node) && types_.Holds(use.node->optional_output(0), DataType::kFloat);
    };
    Flow(first, seen, keep, [&](const Value& value) { KeepHolder(value, why); });
  }

  void KeepIfReturned(const Value& value, Passes passes_on, const std::string& why,
                      ValueSet& seen) {
    KeepHolder(value, why);
    if (const Value* outside = Becomes(value)) Spread(*outside, passes_on, why, seen);
  }

  void KeepAndSpread(const Node& node, Passes passes_on, const std::string& why, ValueSet& seen) {
    Keep(node, why);
    if (!passes_on(node)) return;
    ForEachFloat(node.outputs(), types_,
                 [&](const Value& output) { Spread(output, passes_on, why, seen); });
  }

  void KeepAroundSmall(const Value& constant, const Magnitude& size, const std::string& why) {
    const auto keep = [&](const Use& use) {
      const Node& node = *use.node;
      if (MovesValues(node)) {
        Keep(node, why);
        return true;
      }
      if (size.only_value) {
        KeepEpsilonReader(node, why);
      } else if (use.index < 2 && !IsAnyOf(node, {"Add", "Sub"})) {
        Keep(node, why);  // Any other is a bias that has all but vanished in float32 too.
      }
      return false;
    };
    Flow(constant, tiny_, keep, [&](const Value& value) { KeepHolder(value, why); });
  }

  void KeepEpsilonReader(const Node& node, const std::string& why) {
    if (IsAnyOf(node, {"Shape", "Size"})) return;
    Keep(node, why);
    ForEachFloat(node.outputs(), types_,
                 [&](const Value& output) { Spread(output, PassesOnSmall, why, small_); });
    KeepSquaresBefore(node, why);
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
        if (squares || sums) Keep(*maker, why);
        if (sums && sums_.insert(&input).second) pending.push_back(maker);
      });
    }
  }

  const ElementTypes& types_;
  TypeChange& change_;
  absl::flat_hash_map<const Value*, const Value*> becomes_;
  ValueSet only_masks_;
  ValueSet masks_;
  // What each kind of walk has been through, which keeps them all linear.
  ValueSet large_, small_, tiny_, totals_, others_, sums_;
};

std::optional<Tensor> ContentOf(const Value& value) {
  const Node* producer = value.producer();
  const Attribute* fill = producer != nullptr && producer->is("ConstantOfShape")
                              ? producer->attribute("value")
                              : nullptr;
  return fill != nullptr && !fill->tensors.empty() ? fill->tensors.front() : value.stored();
}

}  // namespace

absl::StatusOr<ValueSet> KeepOutOfRangeArithmetic(const Model& model, const ElementTypes& types,
                                                  const Execution& execution, TypeChange& change) {
  RangeAnalysis analysis(model, types, change);
  std::vector<const Value*> weights;
  std::vector<PayloadPtr> payloads;
  for (const Graph* graph : model.AllGraphs()) {
    for (const Value* value : graph->values()) {
      const std::optional<Tensor> content = ContentOf(*value);
      if (content && !content->is_big()) {
        analysis.ExamineConstant(*value, MagnitudeOf(*content));
      } else if (content && content->type() == DataType::kFloat) {
        weights.push_back(value);
        payloads.push_back(content->payload());
      }
    }
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<float> largest, MaxFiniteMagnitudes(payloads, execution));
  for (size_t i = 0; i < weights.size(); ++i) analysis.ExamineConstant(*weights[i], {largest[i]});
  for (const Node& node : model.AllNodes()) analysis.ExamineNode(node);
  return std::move(analysis).TakeMasks();
}

}  // namespace onnxmill
