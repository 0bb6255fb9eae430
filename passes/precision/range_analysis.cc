// Finds the nodes that float16's range is too narrow for, without running the model. It starts from
// four kinds of number, and follows each for as long as it stays out of range:
//
// - A mask is a very low constant of which all that follows needs to know only that it is very low.
//   It is clamped to -65504, and keeps no node in float32.
// - Any other large constant keeps its readers, up to the first that may bring it down again.
// - An epsilon is a tiny constant with one value. It keeps its reader, the roots and reciprocals
//   after that, and the squares and sums before it, which leave float16's range at 256.
// - An integer total, such as a Size, keeps what it is moved through once it is cast to float32.

#include "passes/precision/range_analysis.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <ranges>

#include "absl/strings/str_format.h"
#include "base/text.h"
#include "engine/operators/traits.h"
#include "engine/tensor/float_scan.h"
#include "engine/tensor/kernels.h"
#include "passes/precision/value_flow.h"

namespace onnxmill {
namespace {

// From here on, a constant may stand for infinity.
constexpr double kMaskMagnitude = 1e9;

// Whether a node moves its input's values, or has one of `traits`.
bool PassesOn(const Node& node, uint32_t traits) { return MovesValues(node) || Has(node, traits); }

// What is known of a constant.
struct Magnitude {
  double largest = 0;  // Finite magnitude.
  std::optional<double> only_value;

  bool is_large() const { return largest > kMaxFloat16; }
  bool is_small() const { return largest > 0 && largest < kMinNormalFloat16; }
};

template <typename Number>
absl::StatusOr<Magnitude> MagnitudeAs(const Tensor& tensor) {
  ABSL_ASSIGN_OR_RETURN(const std::string bytes, tensor.payload()->ReadAll());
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
absl::StatusOr<Magnitude> MagnitudeOf(const Tensor& tensor) {
  if (tensor.type() == DataType::kFloat) return MagnitudeAs<float>(tensor);
  if (tensor.type() == DataType::kDouble) return MagnitudeAs<double>(tensor);
  if (tensor.type() == DataType::kInt64) return MagnitudeAs<int64_t>(tensor);
  return tensor.type() == DataType::kInt32 ? MagnitudeAs<int32_t>(tensor) : Magnitude();
}

// A bound that no float16 reaches does the same when it is clamped.
bool IsLooseBound(const Use& use, const Magnitude& size) {
  if (!size.only_value) return false;
  if (use.node->is("Clip")) return use.index == (*size.only_value < 0 ? 1 : 2);
  return use.node->is(*size.only_value < 0 ? "Max" : "Min");
}

// Whether a tiny number in this sum is a bias: the sum goes into layers and other sums, and not
// into what could tell it from zero, such as a root or a divisor.
bool IsBiased(const Value* sum) {
  return sum != nullptr && !sum->is_output() &&
         std::ranges::all_of(sum->uses(), [](const Use& use) {
           return Has(*use.node, kAppliesWeights | kReadsOnlyDims | kSums) || use.node->is("Add");
         });
}

class RangeAnalysis {
 public:
  RangeAnalysis(const Model& model, const Analysis& analysis, TypeChange& change)
      : analysis_(analysis), flow_(model), change_(change) {
    const std::vector<Node*> nodes = model.graph().NodesInOrder();
    for (const Node* node : std::views::reverse(nodes)) {
      for (const Value* output : FloatsAmong(node->outputs(), analysis)) {
        if (CanBeMask(*output)) can_be_mask_.insert(output);
      }
    }
  }

  void ExamineConstant(const Value& value, const Magnitude& size) {
    if (!size.is_large() && !size.is_small()) return;
    // Any other reaches its readers through a Cast, which does not clamp.
    const bool can_clamp = IsFloat32(&value) && (!value.is_initializer() || value.is_constant());
    if (can_clamp && size.largest >= kMaskMagnitude && CanBeMask(value)) {
      return flow_.Follow(value, masks_,
                          [](const Use& use) { return PassesOn(*use.node, kCarriesMask); });
    }
    const std::string why = absl::StrFormat("%s (%g) is too %s for float16", Quote(value.name()),
                                            size.largest, size.is_large() ? "large" : "small");
    if (IsFloat32(&value) && value.producer() != nullptr) Keep(*value.producer(), why);
    if (size.is_small()) return KeepAroundTiny(value, size, why);
    if (!IsFloat32(&value)) return SpreadFromCasts(value, large_, why);
    KeepHolder(value, why);
    if (const Value* outside = flow_.Becomes(value)) Spread(*outside, large_, why);
    for (const Use& use : value.uses()) {
      if (can_clamp && IsLooseBound(use, size)) continue;
      Keep(*use.node, why);
      if (PassesOn(*use.node, large_.passed_on_by)) SpreadFromOutputs(*use.node, large_, why);
    }
  }

  void ExamineNode(const Node& node) {
    if (node.optional_output(0) == nullptr) return;
    // Before opset 11, a bound is an attribute.
    if (const float least = node.Float("min", 0); node.is("Clip") && Magnitude{least}.is_small()) {
      KeepEpsilonReader(node,
                        absl::StrFormat("a lower bound of %g is too small for float16", least));
    }
    if (!Has(node, kTotalsIntegers) || IsFloat32(node.output())) return;
    SpreadFromCasts(
        *node.output(), total_,
        absl::StrCat("an integer from ", node.Describe(), " may be too large for float16"));
  }

  ValueSet TakeMasks() && { return std::move(masks_); }

 private:
  // One way for a float32 to be out of range. No value is followed twice for one, which keeps the
  // whole analysis linear.
  struct Excess {
    uint32_t passed_on_by;  // Traits.
    ValueSet followed;
  };

  bool IsFloat32(const Value* value) const { return analysis_.Of(value).Holds(DataType::kFloat); }
  void Keep(const Node& node, const std::string& why) { change_.kept.emplace(&node, why); }

  // Whether all that follows from `value` needs to know of a very low number only that it is one.
  bool CanBeMask(const Value& value) const {
    const Value* outside = flow_.Becomes(value);
    if (value.is_output() && !(can_be_mask_.contains(outside) && outside->producer()->is("If"))) {
      return false;
    }
    return std::ranges::all_of(value.uses(), [&](const Use& use) {
      const Node& node = *use.node;
      if (Has(node, kReadsOnlyDims) || TraitsOf(node).masks.contains(use.index)) return true;
      return PassesOn(node, kCarriesMask) &&
             std::ranges::all_of(FloatsAmong(node.outputs(), analysis_), [&](const Value* output) {
               return can_be_mask_.contains(output);
             });
    });
  }

  // Keeps what returns `value`, so that no Cast to float16 comes between it and what it becomes.
  void KeepHolder(const Value& value, const std::string& why) {
    if (!value.is_output()) return;
    change_.kept_interface.insert(&value);
    if (const Node* parent = value.graph().parent()) Keep(*parent, why);
  }

  // Keeps what reads from `first`, up to and with the first node that may restore a usual size.
  void Spread(const Value& first, Excess& excess, const std::string& why) {
    const auto keep = [&](const Use& use) {
      if (!Has(*use.node, kReadsOnlyDims)) Keep(*use.node, why);
      return PassesOn(*use.node, excess.passed_on_by) && IsFloat32(use.node->optional_output(0));
    };
    flow_.Follow(first, excess.followed, keep, [&](const Value& value) { KeepHolder(value, why); });
  }

  void SpreadFromOutputs(const Node& node, Excess& excess, const std::string& why) {
    for (const Value* output : FloatsAmong(node.outputs(), analysis_)) Spread(*output, excess, why);
  }

  // Follows a value of another type to where it becomes float32, and spreads from there.
  void SpreadFromCasts(const Value& first, Excess& excess, const std::string& why) {
    flow_.Follow(first, followed_to_casts_, [&](const Use& use) {
      const Node& node = *use.node;
      if (!PassesOn(node, kCarriesMask)) return false;
      if (!IsFloat32(node.optional_output(0))) return true;
      if (node.is("CastLike")) Keep(node, "it casts what may not fit float16");
      if (Has(node, kCasts)) Spread(*node.output(), excess, why);
      return false;
    });
  }

  void KeepAroundTiny(const Value& constant, const Magnitude& size, const std::string& why) {
    const auto keep = [&](const Use& use) {
      const Node& node = *use.node;
      if (MovesValues(node)) {
        Keep(node, why);
        return true;
      }
      const bool adds = node.is("Add") || node.is("Sub");
      if (size.only_value && !(adds && IsBiased(node.optional_output(0)))) {
        KeepEpsilonReader(node, why);
      } else if (use.index < 2 && !adds) {
        Keep(node, why);  // Any other is a bias that has all but vanished in float32 too.
      }
      return false;
    };
    flow_.Follow(constant, copies_of_tiny_, keep,
                 [&](const Value& value) { KeepHolder(value, why); });
  }

  void KeepEpsilonReader(const Node& node, const std::string& why) {
    if (Has(node, kReadsOnlyDims)) return;
    Keep(node, why);
    SpreadFromOutputs(node, small_, why);
    for (std::vector<const Node*> pending = {&node}; !pending.empty();) {
      const Node& reader = *pending.back();
      pending.pop_back();
      for (const Value* input : FloatsAmong(reader.inputs(), analysis_)) {
        const Node* maker = input->producer();
        if (maker == nullptr) continue;
        const bool squares =
            Has(*maker, kSquares) ||
            (maker->is("Mul") && maker->optional_input(0) == maker->optional_input(1));
        const bool makes_norm = Has(*maker, kSums | kReshapes) || maker->is("Sqrt");
        if (squares || makes_norm) Keep(*maker, why);
        if (makes_norm && norms_.insert(input).second) pending.push_back(maker);
      }
    }
  }

  const Analysis& analysis_;
  const ValueFlow flow_;
  TypeChange& change_;
  ValueSet can_be_mask_;
  ValueSet masks_;  // The values that a clamped constant flows into.
  Excess large_ = {kCarriesMask | kKeepsLarge};
  Excess small_ = {kKeepsSmall};
  Excess total_ = {0};
  ValueSet followed_to_casts_;  // Integers and doubles on their way to float32.
  ValueSet copies_of_tiny_;     // Tiny constants, and what they are moved into.
  ValueSet norms_;              // The steps from a square to the epsilon that is added to it.
};

}  // namespace

absl::StatusOr<ValueSet> KeepOutOfRangeArithmetic(const Model& model, const Analysis& analysis,
                                                  const Execution& execution, TypeChange& change) {
  RangeAnalysis ranges(model, analysis, change);
  std::vector<const Value*> weights;
  std::vector<PayloadPtr> payloads;
  for (const Graph* graph : model.AllGraphs()) {
    for (const Value* value : graph->values()) {
      const std::optional<Tensor> content = value->stored_or_fill();
      if (content && !content->is_big()) {
        ABSL_ASSIGN_OR_RETURN(const Magnitude size, MagnitudeOf(*content));
        ranges.ExamineConstant(*value, size);
      } else if (content && content->type() == DataType::kFloat) {
        weights.push_back(value);
        payloads.push_back(content->payload());
      }
    }
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<float> largest, MaxFiniteMagnitudes(payloads, execution));
  for (size_t i = 0; i < weights.size(); ++i) ranges.ExamineConstant(*weights[i], {largest[i]});
  for (const Node& node : model.AllNodes()) ranges.ExamineNode(node);
  return std::move(ranges).TakeMasks();
}

}  // namespace onnxmill
