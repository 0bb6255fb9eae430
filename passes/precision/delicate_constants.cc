#include "passes/precision/delicate_constants.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "engine/operators/traits.h"
#include "engine/tensor/kernels.h"
#include "engine/verify/reals.h"

namespace onnxmill {
namespace {

constexpr uint64_t kMostDelicateElements = 65'536;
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

// The one input of an elementwise node, or of one that moves values, that is not stored.
const Value* OnlyComputedInputOf(const Node& node) {
  if (!Has(node, kElementwise) && !MovesValues(node)) return nullptr;
  const Value* computed = nullptr;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    const Value* input = node.inputs()[i];
    if (input == nullptr || input->stored()) continue;
    if (MovesValues(node) && !TraitsOf(node).moved.contains(i)) continue;
    if (computed != nullptr && computed != input) return nullptr;
    computed = input;
  }
  return computed;
}

// Goes back from a value through such nodes, which it adds to `path`.
const Value* OriginOf(const Value* value, Path& path) {
  while (value != nullptr && value->producer() != nullptr &&
         path.size() < kMostStepsFromAConstant) {
    const Value* earlier = OnlyComputedInputOf(*value->producer());
    if (earlier == nullptr) break;
    path.push_back(value->producer());
    value = earlier;
  }
  return value;
}

bool ComesFromAnInput(const Value* value) {
  Path unused;
  const Value* origin = OriginOf(value, unused);
  return origin != nullptr && origin->is_input() && !origin->stored();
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
  explicit DelicacyJudge(const NumberRange& range) : range_(range) {}

  absl::Status Examine(const Value& value, std::vector<DelicateConstant>& found) {
    const auto is_a_weight = [](const Use& use) { return Has(*use.node, kAppliesWeights); };
    if (std::ranges::all_of(value.uses(), is_a_weight)) return absl::OkStatus();
    const Reals numbers = NumbersOf(&value);
    if (std::ranges::all_of(numbers, [&](double it) { return IsExact(it); })) return status_;
    const bool is_tiny = std::ranges::any_of(
        numbers, [&](double it) { return std::abs(it) < range_.least && !IsExact(it); });
    // Of float16's large constants, the range analysis knows more: most of them are masks.
    const bool is_huge =
        range_.from == DataType::kDouble && std::ranges::any_of(numbers, [&](double it) {
          return std::abs(it) > range_.largest && !IsExact(it);
        });
    for (const Use& use : value.uses()) {
      if (std::optional<Path> path =
              is_tiny || is_huge ? NeedingRange(use, is_tiny) : std::nullopt) {
        found.emplace_back(&value, Delicacy::kRange, *std::move(path));
      } else if (path = NeedingOffset(use, numbers); path) {
        found.emplace_back(&value, Delicacy::kOffset, *std::move(path));
        // In x * factor + offset, the offset cancels most of the product, and not its error.
        Path before;
        OriginOf(OnlyComputedInputOf(*use.node), before);
        for (const Node* node : before) {
          for (const Value* input : node->inputs()) {
            if (!NumbersOf(input).empty()) found.emplace_back(input, Delicacy::kOffset, Path{node});
          }
        }
      } else if (ReachesAJump(use)) {
        found.emplace_back(&value, Delicacy::kSharp, Path{use.node});
      }
    }
    return status_;
  }

 private:
  // Empty unless it is a stored vector or scalar of the old type.
  Reals NumbersOf(const Value* value) {
    const std::optional<Tensor> tensor = value != nullptr ? value->stored() : std::nullopt;
    if (!tensor || tensor->type() != range_.from) return {};
    const uint64_t count = *ElementCount(tensor->dims());
    const bool is_vector =
        std::ranges::count_if(tensor->dims(), [](int64_t it) { return it > 1; }) <= 1;
    Reals numbers(is_vector && count <= kMostDelicateElements ? count : 0);
    status_.Update(ReadReals(*tensor, 0, numbers));
    return numbers;
  }

  bool IsExact(double number) const {
    if (number == 0 || !std::isfinite(number)) return true;
    const double size = std::abs(number);
    const double step = std::ldexp(2 * range_.precision, std::ilogb(std::max(size, range_.least)));
    return size <= range_.largest && size / step == std::trunc(size / step);
  }

  static std::optional<Path> NeedingRange(const Use& use, bool is_tiny) {
    const Node& node = *use.node;
    const bool scales = node.is("Mul") || node.is("Div");
    if (TellsTinyFromZero(use) || (is_tiny && Has(node, kJumps)) ||
        (scales &&
         (!is_tiny || ComesFromAnInput(OnlyComputedInputOf(node)) || GoesToAnOutput(node)))) {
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
      const bool is_scaler = ComesFromAnInput(node.optional_input(0)) && IsFarOff(means, spreads);
      return is_scaler ? std::optional(Path{&node}) : std::nullopt;
    }
    const Value* other = node.is("Add") || node.is("Sub") ? OnlyComputedInputOf(node) : nullptr;
    if (other == nullptr || node.optional_output(0) == nullptr) return std::nullopt;
    Path path = {&node};
    // (x - mean) / spread at an input, and y * spread + mean at an output. Without a factor after
    // it, the spread is taken to be 1 at most: only a larger one would have been divided by.
    Reals spreads;
    if (ComesFromAnInput(other)) {
      const std::span<const Use> readers = node.output()->uses();
      spreads = readers.size() == 1 ? GainsOf(readers.front().node) : Reals();
      for (double& it : spreads) it = 1 / it;
      if (!spreads.empty()) path.push_back(readers.front().node);
      if (spreads.empty()) spreads = {1};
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
  absl::Status status_;  // Of the first read that failed.
};

}  // namespace

absl::StatusOr<std::vector<DelicateConstant>> FindDelicateConstants(const Model& model,
                                                                    DataType to) {
  DelicacyJudge judge(to == DataType::kFloat16 ? kHalfRange : kSingleRange);
  std::vector<DelicateConstant> found;
  for (const Graph* graph : model.AllGraphs()) {
    for (const Value* value : graph->values()) ABSL_RETURN_IF_ERROR(judge.Examine(*value, found));
  }
  return found;
}

absl::Status KeepAroundDelicateConstants(const Model& model, TypeChange& change) {
  ABSL_ASSIGN_OR_RETURN(std::vector<DelicateConstant> found,
                        FindDelicateConstants(model, change.to));
  for (auto& [value, delicacy, nodes] : found) {
    // What such a constant meets is rounded as well.
    if (delicacy == Delicacy::kSharp) continue;
    const Node& reader = *nodes.front();
    const Value* origin = OriginOf(
        reader.is("BatchNormalization") ? reader.optional_input(0) : OnlyComputedInputOf(reader),
        nodes);
    if (origin != nullptr && origin->is_input()) change.kept_interface.insert(origin);
    const std::string why = absl::StrCat(
        InfoOf(change.to).name,
        delicacy == Delicacy::kRange ? " lacks the range for " : " lacks the digits for ",
        Quote(value->name()));
    for (const Node* node : nodes) {
      change.kept.emplace(node, why);
      const Value* result = node->optional_output(0);
      if (result != nullptr && result->is_output()) change.kept_interface.insert(result);
    }
  }
  return absl::OkStatus();
}

}  // namespace onnxmill
