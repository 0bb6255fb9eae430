#include "passes/precision/delicate_constants.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "engine/analysis/constant_reader.h"
#include "engine/operators/traits.h"
#include "engine/tensor/kernels.h"
#include "engine/verify/reals.h"

namespace onnxmill {
namespace {

// A mean or a divisor may have the shape of an image. What is moved first is a weight if it is
// long.
constexpr uint64_t kMostDelicateElements = 1 << 20;
constexpr uint64_t kMostMovedElements = 4'096;
// How many nodes to look through from a constant. It keeps the search linear.
constexpr size_t kMostStepsFromAConstant = 16;
// The share of a scaler's spread by which rounding may move its mean.
constexpr double kTolerableShift = 0.01;

struct NumberRange {
  DataType from;
  double least;  // Normal number.
  double largest;
  double precision;  // The largest relative error of rounding.
};
constexpr NumberRange kHalfRange = {DataType::kFloat, kMinNormalFloat16, kMaxFloat16, 0x1p-11};
constexpr NumberRange kSingleRange = {DataType::kDouble, std::numeric_limits<float>::min(),
                                      std::numeric_limits<float>::max(), 0x1p-24};

using Reals = std::vector<double>;
using Path = std::vector<const Node*>;

// The stored value that a few moves make this one of, if there is one.
const Value* ConstantBehind(const Value* value) {
  for (int steps = 0; value != nullptr && steps < 4; ++steps) {
    if (value->stored()) return value;
    const Node* node = value->producer();
    value = node != nullptr && MovesValues(*node) && !Has(*node, kLooksUp) && !node->is("Concat") &&
                    !node->is("Where")
                ? node->optional_input(0)
                : nullptr;
  }
  return nullptr;
}

// The uses of a stored value, and of what such moves make of it.
std::vector<Use> ReadersOf(const Value& constant) {
  std::vector<Use> readers;
  for (std::vector<const Value*> pending = {&constant}; !pending.empty();) {
    const Value& value = *pending.back();
    pending.pop_back();
    for (const Use& use : value.uses()) {
      const Value* result = use.node->optional_output(0);
      if (use.index == 0 && ConstantBehind(result) == &constant) {
        pending.push_back(result);
      } else if (!Has(*use.node, kAppliesWeights | kLooksUp | kReadsOnlyDims)) {
        readers.push_back(use);
      }
    }
  }
  return readers;
}

// The one input of an elementwise node, or of one that moves values, that is no constant.
const Value* OnlyComputedInputOf(const Node& node) {
  if (!Has(node, kElementwise) && !MovesValues(node)) return nullptr;
  const Value* computed = nullptr;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    const Value* input = node.inputs()[i];
    if (input == nullptr || ConstantBehind(input) != nullptr) continue;
    if (MovesValues(node) && !TraitsOf(node).moved.contains(i)) continue;
    if (computed != nullptr && computed != input) return nullptr;
    computed = input;
  }
  return computed;
}

// The values that come from the model's inputs with no layer on the way: those of its
// preprocessing.
ValueSet FindRawValues(const Model& model) {
  ValueSet raw;
  ValueSet learned;
  for (const Value* input : model.graph().inputs()) {
    if (!input->stored()) raw.insert(input);
  }
  for (const Node* node : model.graph().NodesInOrder()) {
    const auto reads = [&](const ValueSet& values) {
      return std::ranges::any_of(node->inputs(),
                                 [&](const Value* it) { return values.contains(it); });
    };
    if (Has(*node, kReadsOnlyDims)) continue;
    const bool is_a_table =
        Has(*node, kLooksUp) && ConstantBehind(node->optional_input(0)) != nullptr;
    const bool is_learned = Has(*node, kAppliesWeights) || is_a_table || reads(learned);
    for (const Value* output : node->outputs()) {
      if (output != nullptr && (is_learned || reads(raw))) {
        (is_learned ? learned : raw).insert(output);
      }
    }
  }
  return raw;
}

// The nodes that bring `node` its raw values, nearest first.
Path PreprocessingBefore(const Node& node, const ValueSet& raw) {
  Path path = {&node};
  for (size_t i = 0; i < path.size() && path.size() < 4 * kMostStepsFromAConstant; ++i) {
    for (const Value* input : path[i]->inputs()) {
      if (raw.contains(input) && input->producer() != nullptr &&
          std::ranges::count(path, input->producer()) == 0) {
        path.push_back(input->producer());
      }
    }
  }
  path.erase(path.begin());
  return path;
}

// The nodes from `first` on, if its result reaches a use that `is_goal` through those that
// `passes`.
std::optional<Path> PathTo(const Node& first, bool (*is_goal)(const Use&),
                           bool (*passes)(const Node&)) {
  Path path = {&first};
  for (size_t i = 0; i < path.size(); ++i) {
    const Value* result = path[i]->optional_output(0);
    for (const Use& use : result != nullptr ? result->uses() : std::span<const Use>()) {
      if (path.size() == kMostStepsFromAConstant) return std::nullopt;
      if (is_goal(use) || passes(*use.node)) path.push_back(use.node);
      if (is_goal(use)) return path;
    }
  }
  return std::nullopt;
}

bool GoesToAnOutput(const Node& node) {
  const Value* value = node.optional_output(0);
  for (size_t steps = 0; value != nullptr && steps < kMostStepsFromAConstant; ++steps) {
    if (value->is_output()) return true;
    const Node* next = value->uses().size() == 1 ? value->uses().front().node : nullptr;
    value =
        next != nullptr && OnlyComputedInputOf(*next) == value ? next->optional_output(0) : nullptr;
  }
  return false;
}

bool TellsTinyFromZero(const Use& use) {
  const Node& node = *use.node;
  ConstantReader reader;  // An exponent that cannot be read may be any.
  if (node.is("Pow")) {
    return use.index == 0 && reader.ScalarOf(node.optional_input(1)).value_or(-1) < 0;
  }
  // The usual epsilon outweighs what float16 loses of a variance.
  if (node.is("BatchNormalization")) return use.index == 4 && node.Float("epsilon", 1e-5F) < 5e-6F;
  return (node.is("Div") && use.index == 1) || node.is("Reciprocal") || node.is("Log");
}

bool IsSharp(const Use& use) {
  const Node& node = *use.node;
  const std::optional<DataType> cast =
      node.is("Cast") ? ToDataType(node.Int("to", 0)) : std::nullopt;
  return Has(node, kJumps | kTakesAngle) || (cast && IsInteger(*cast)) ||
         (node.is("Pow") && use.index == 1);
}

class DelicacyJudge {
 public:
  DelicacyJudge(const NumberRange& range, const ValueSet& raw) : range_(range), raw_(raw) {}

  absl::Status Examine(const Value& value, std::vector<DelicateConstant>& found) {
    const std::optional<Tensor> tensor = value.stored();
    if (!tensor || tensor->type() != range_.from) return absl::OkStatus();
    const std::vector<Use> readers = ReadersOf(value);
    const bool is_read_as_it_is = std::ranges::any_of(value.uses(), [](const Use& it) {
      return Has(*it.node, kElementwise) && !MovesValues(*it.node);
    });
    if (readers.empty() ||
        (ElementCount(tensor->dims()) > kMostMovedElements && !is_read_as_it_is)) {
      return absl::OkStatus();
    }
    const Reals numbers = NumbersOf(&value);
    if (std::ranges::all_of(numbers, [&](double it) { return IsExact(it); })) return status_;
    const bool is_tiny = std::ranges::any_of(
        numbers, [&](double it) { return std::abs(it) < range_.least && !IsExact(it); });
    // Of float16's large constants, the range analysis knows more: most of them are masks.
    const bool is_huge =
        range_.from == DataType::kDouble && std::ranges::any_of(numbers, [&](double it) {
          return std::abs(it) > range_.largest && !IsExact(it);
        });
    for (const Use& use : readers) {
      if (std::optional<Path> path =
              is_tiny || is_huge ? NeedingRange(use, is_tiny) : std::nullopt) {
        found.emplace_back(&value, Delicacy::kRange, *std::move(path));
      } else if (path = NeedingOffset(use, numbers); path) {
        found.emplace_back(&value, Delicacy::kOffset, *std::move(path));
        // In x * factor + offset, the offset cancels most of the product, and not its error.
        for (const Node* node : PreprocessingBefore(*use.node, raw_)) {
          for (const Value* input : node->inputs()) {
            const Value* factor = ConstantBehind(input);
            if (factor != nullptr && factor->stored()->type() == range_.from) {
              found.emplace_back(factor, Delicacy::kOffset, Path{node});
            }
          }
        }
      } else if (ReachesAJump(use)) {
        found.emplace_back(&value, Delicacy::kSharp, Path{use.node});
      }
    }
    return status_;
  }

 private:
  // Empty unless it is a constant of the old type, and not too long.
  Reals NumbersOf(const Value* value) {
    value = ConstantBehind(value);
    const std::optional<Tensor> tensor = value != nullptr ? value->stored() : std::nullopt;
    if (!tensor || tensor->type() != range_.from) return {};
    const uint64_t count = *ElementCount(tensor->dims());
    Reals numbers(count <= kMostDelicateElements ? count : 0);
    status_.Update(ReadReals(*tensor, 0, numbers));
    return numbers;
  }

  bool IsExact(double number) const {
    if (number == 0 || !std::isfinite(number)) return true;
    const double size = std::abs(number);
    const double step = std::ldexp(2 * range_.precision, std::ilogb(std::max(size, range_.least)));
    return size <= range_.largest && size / step == std::trunc(size / step);
  }

  std::optional<Path> NeedingRange(const Use& use, bool is_tiny) const {
    const Node& node = *use.node;
    const bool scales = node.is("Mul") || node.is("Div");
    if (TellsTinyFromZero(use) || (is_tiny && Has(node, kJumps)) ||
        (scales &&
         (!is_tiny || raw_.contains(OnlyComputedInputOf(node)) || GoesToAnOutput(node)))) {
      return Path{&node};
    }
    const auto keeps_small = [](const Node& it) { return MovesValues(it) || Has(it, kKeepsSmall); };
    if (!is_tiny || (!keeps_small(node) && !Has(node, kCarriesMask))) return std::nullopt;
    return PathTo(node, TellsTinyFromZero, keeps_small);
  }

  // What a Mul or a Div by a constant makes of a step of 1 in its other input. Empty for any other
  // node.
  Reals GainsOf(const Node* node) {
    if (node == nullptr || (!node->is("Mul") && !node->is("Div"))) return {};
    Reals gains = NumbersOf(node->optional_input(1));
    if (node->is("Mul")) return gains.empty() ? NumbersOf(node->optional_input(0)) : gains;
    for (double& gain : gains) gain = 1 / gain;
    return gains;
  }

  // Whether a mean is far from 0, in units of its spread. False without spreads.
  bool IsFarOff(const Reals& means, const Reals& spreads) const {
    for (size_t i = 0; !spreads.empty() && i < std::max(means.size(), spreads.size()); ++i) {
      const double mean = means[i % means.size()];
      const double spread = std::abs(spreads[i % spreads.size()]);
      // One that is past the range is a mask.
      if (IsExact(mean) || std::abs(mean) > range_.largest) continue;
      if (std::abs(mean) * range_.precision > kTolerableShift * spread) return true;
    }
    return false;
  }

  std::optional<Path> NeedingOffset(const Use& use, const Reals& means) {
    const Node& node = *use.node;
    if (node.is("BatchNormalization")) {
      Reals spreads = use.index == 3 ? NumbersOf(node.optional_input(4)) : Reals();
      for (double& it : spreads) it = std::sqrt(it + node.Float("epsilon", 1e-5F));
      const bool is_scaler = raw_.contains(node.optional_input(0)) && IsFarOff(means, spreads);
      return is_scaler ? std::optional(Path{&node}) : std::nullopt;
    }
    const Value* other = node.is("Add") || node.is("Sub") ? OnlyComputedInputOf(node) : nullptr;
    if (other == nullptr || node.optional_output(0) == nullptr) return std::nullopt;
    Path path = {&node};
    // (x - mean) / spread at an input, and y * spread + mean at an output. Without a factor after
    // it, the spread is taken to be 1 at most: only a larger one would have been divided by.
    Reals spreads;
    if (raw_.contains(other)) {
      const std::span<const Use> readers = node.output()->uses();
      spreads = readers.size() == 1 ? GainsOf(readers.front().node) : Reals();
      for (double& it : spreads) it = 1 / it;
      // A divisor that is computed, as from a variance, may be any.
      const bool is_scaled = readers.size() == 1 &&
                             (readers.front().node->is("Div") || readers.front().node->is("Mul"));
      if (is_scaled) path.push_back(readers.front().node);
      if (spreads.empty()) spreads = {is_scaled ? 0.0 : 1.0};
    } else if (GoesToAnOutput(node)) {
      spreads = GainsOf(other->producer());
    }
    return IsFarOff(means, spreads) ? std::optional(path) : std::nullopt;
  }

  static bool ReachesAJump(const Use& use) {
    const auto passes = [](const Node& it) { return MovesValues(it) || Has(it, kScalesPositions); };
    const Value* other = OnlyComputedInputOf(*use.node);
    const bool is_a_bias = other != nullptr && other->producer() != nullptr &&
                           Has(*other->producer(), kAppliesWeights);
    return IsSharp(use) || (!is_a_bias && passes(*use.node) && PathTo(*use.node, IsSharp, passes));
  }

  const NumberRange& range_;
  const ValueSet& raw_;
  absl::Status status_;  // Of the first read that failed.
};

}  // namespace

absl::StatusOr<std::vector<DelicateConstant>> FindDelicateConstants(const Model& model,
                                                                    DataType to) {
  const ValueSet raw = FindRawValues(model);
  DelicacyJudge judge(to == DataType::kFloat16 ? kHalfRange : kSingleRange, raw);
  std::vector<DelicateConstant> found;
  for (const Graph* graph : model.AllGraphs()) {
    for (const Value* value : graph->values()) ABSL_RETURN_IF_ERROR(judge.Examine(*value, found));
  }
  return found;
}

absl::Status KeepAroundDelicateConstants(const Model& model, TypeChange& change) {
  ABSL_ASSIGN_OR_RETURN(std::vector<DelicateConstant> found,
                        FindDelicateConstants(model, change.to));
  const ValueSet raw = found.empty() ? ValueSet() : FindRawValues(model);
  for (auto& [value, delicacy, nodes] : found) {
    // What such a constant meets is rounded as well.
    if (delicacy == Delicacy::kSharp) continue;
    // The constant's own moves, and the values that it meets, are as delicate.
    const Node& reader = *nodes.front();
    std::ranges::copy(PreprocessingBefore(reader, raw), std::back_inserter(nodes));
    for (const Value* input : reader.inputs()) {
      for (; ConstantBehind(input) == value && input != value;
           input = input->producer()->optional_input(0)) {
        nodes.push_back(input->producer());
      }
    }
    const std::string why = absl::StrCat(
        InfoOf(change.to).name,
        delicacy == Delicacy::kRange ? " lacks the range for " : " lacks the digits for ",
        Quote(value->name()));
    for (const Node* node : nodes) {
      change.kept.emplace(node, why);
      for (const Value* input : node->inputs()) {
        if (raw.contains(input) && input->is_input()) change.kept_interface.insert(input);
      }
      const Value* result = node->optional_output(0);
      if (result != nullptr && result->is_output()) change.kept_interface.insert(result);
    }
  }
  return absl::OkStatus();
}

}  // namespace onnxmill
