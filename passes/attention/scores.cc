#include "passes/attention/scores.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "engine/analysis/parameters.h"
#include "engine/operators/traits.h"
#include "engine/tensor/float_cast.h"
#include "passes/attention/head_layout.h"

namespace onnxmill {
namespace {

// Either input of an Add may be the scores, so the search is bounded as a whole.
constexpr int kMostNodesAround = 64;
// Beside any real score, the share of one that is this low is 0.
constexpr double kLeastThatHides = -1e4;
// In float32, a real score that is added to this one is lost.
constexpr double kLeastThatSwallows = -1e30;

absl::Status Stays(std::string_view why) { return Error(Reason::kCannotConvert, why); }

absl::Status IsNoProduct() { return Stays("its input is no product of queries and keys"); }

class ScoreFinder {
 public:
  ScoreFinder(Node& softmax, const Analysis& analysis) : softmax_(softmax), analysis_(analysis) {}

  absl::StatusOr<Scores> Find() && {
    const Facts& input = analysis_.Of(softmax_.optional_input(0));
    if (!analysis_.IsSound(softmax_) || !input.dims) return Stays("its input's rank is not known");
    if (AxisOf(softmax_.Int("axis", -1), input.rank()) != *input.rank() - 1) {
      return Stays("it is not over the last axis");
    }
    ABSL_RETURN_IF_ERROR(Back(*softmax_.inputs().front()));
    ABSL_RETURN_IF_ERROR(Onward(*softmax_.output()));
    ABSL_RETURN_IF_ERROR(CheckTypes());
    ABSL_RETURN_IF_ERROR(CheckAxes());
    ABSL_RETURN_IF_ERROR(CheckHiddenScores());
    return std::move(found_);
  }

 private:
  bool IsAtHand(const Node* node) {
    return node != nullptr && &node->graph() == &softmax_.graph() && analysis_.IsSound(*node) &&
           --nodes_left_ > 0;
  }

  std::optional<ScoreStep> StepOf(const Node& node, size_t operand) const {
    const auto number_at = [&](size_t it) {
      return analysis_.reader().ScalarOf(node.optional_input(it));
    };
    if (const std::optional<double> factor = FactorOn(node, operand, analysis_)) {
      return ScoreStep{ScoreStep::Kind::kScale, &node, operand, *factor};
    }
    if (node.is("Add") || (node.is("Sub") && operand == 0)) {
      return ScoreStep{ScoreStep::Kind::kAdd, &node, operand};
    }
    if (node.is("Where") && operand > 0 && number_at(3 - operand)) {
      return ScoreStep{ScoreStep::Kind::kHide, &node, operand, *number_at(3 - operand)};
    }
    const DataType type = analysis_.Of(node.output()).type.value_or(DataType::kFloat);
    if (node.is("Max") && node.inputs().size() == 2 && number_at(1 - operand) == LowestOf(type)) {
      return ScoreStep{ScoreStep::Kind::kFloor, &node, operand};
    }
    return std::nullopt;
  }

  // Whether some way back from `value` reaches a MatMul, through anything that scores may pass.
  bool ComesFromAProduct(const Value* value, int depth) const {
    const Node* node = value != nullptr ? value->producer() : nullptr;
    if (node == nullptr || node->is("MatMul")) return node != nullptr;
    return depth > 0 && Has(*node, kElementwise | kReshapes) && node->inputs().size() <= 3 &&
           std::ranges::any_of(node->inputs(),
                               [&](const Value* it) { return ComesFromAProduct(it, depth - 1); });
  }

  // It notes nothing unless it succeeds.
  absl::Status Back(Value& value) {
    Node* node = value.producer();
    if (!IsAtHand(node) || !ComesFromAProduct(&value, 7)) return IsNoProduct();
    if (!analysis_.liveness().HasOneReader(value)) return Stays("another node reads its scores");
    absl::Status status = absl::OkStatus();
    if (node->is("MatMul")) {
      found_.product = node;
    } else if (node->is("Cast") || Has(*node, kReshapes)) {
      status = Back(*node->inputs().front());
    } else {
      status = BackThroughAStep(*node);
    }
    if (status.ok()) way_.push_back(&value);
    return status;
  }

  absl::Status BackThroughAStep(const Node& node) {
    absl::Status first_refusal;
    for (size_t operand = 0; operand < node.inputs().size(); ++operand) {
      const std::optional<ScoreStep> step = StepOf(node, operand);
      if (!step || !ComesFromAProduct(node.inputs()[operand], 6)) continue;
      const absl::Status status = Back(*node.inputs()[operand]);
      if (status.ok()) {
        found_.steps.push_back(*step);
        return absl::OkStatus();
      }
      first_refusal.Update(status);
    }
    if (!first_refusal.ok()) return first_refusal;
    return Stays(node.is("Mul") ? "its scores are multiplied by more than one constant number"
                                : absl::StrCat("its scores pass through ", node.op_type()));
  }

  // The Where of Where(IsNaN(shares), 0, shares).
  Node* GuardOn(const Value& shares) const {
    if (shares.uses().size() != 2) return nullptr;
    for (const auto& [node, index] : shares.uses()) {
      if (!node->is("Where") || index != 2) continue;
      const Value& is_nan = *node->inputs().front();
      if (is_nan.producer() != nullptr && is_nan.producer()->is("IsNaN") &&
          is_nan.producer()->inputs().front() == &shares &&
          analysis_.liveness().HasOneReader(is_nan) &&
          analysis_.reader().ScalarOf(node->inputs()[1]) == 0) {
        return node;
      }
    }
    return nullptr;
  }

  absl::Status Onward(Value& shares) {
    way_.push_back(&shares);
    Node* guard = GuardOn(shares);
    if (analysis_.liveness().IsPinned(shares) || (guard == nullptr && shares.uses().size() != 1)) {
      return Stays("its result is an output, or has several readers");
    }
    const Use use = guard != nullptr ? Use{guard, 0} : shares.uses().front();
    found_.zeroes_nans |= guard != nullptr;
    if (IsAtHand(use.node) && use.index == 0) {
      if (guard != nullptr || use.node->is("Cast") || Has(*use.node, kReshapes)) {
        return Onward(*use.node->output());
      }
      if (use.node->is("MatMul")) found_.mixture = use.node;
    }
    return found_.mixture != nullptr ? absl::OkStatus()
                                     : Stays("its result is not the left side of a MatMul");
  }

  absl::Status CheckTypes() {
    const auto type_of = [&](const Value* it) { return analysis_.Of(it).type; };
    const std::optional<DataType> type = type_of(found_.product->output());
    if (type != DataType::kFloat && type != DataType::kFloat16) {
      return Stays("it is not known to be in float32 or float16");
    }
    found_.type = *type;
    found_.is_softmax_in_float32 = type_of(softmax_.output()) != type;
    const auto is_as_wide = [&](const Value* it) {
      return type_of(it) == type || type_of(it) == DataType::kFloat;
    };
    const auto has_the_type = [&](const ScoreStep& it) {
      return type_of(it.node->output()) == type;
    };
    const bool is_uniform = type_of(found_.mixture->output()) == type &&
                            std::ranges::all_of(way_, is_as_wide) &&
                            std::ranges::all_of(found_.steps, has_the_type);
    return is_uniform ? absl::OkStatus() : Stays("its parts have different types");
  }

  // A reshape may only join the batch and the heads, or part them.
  absl::Status CheckAxes() {
    const Dims* before = nullptr;
    const Dims* first = nullptr;
    for (const Value* value : way_) {
      const std::optional<Dims>& dims = analysis_.Of(value).dims;
      if (!dims || dims->size() < 3 || dims->size() > 4) {
        return Stays("its scores do not have 3 or 4 axes");
      }
      if (dims->size() == 4) {
        if (!found_.heads) found_.heads = (*dims)[1].number();
        if (!found_.heads || (*dims)[1] != *found_.heads) {
          return Stays("the number of its heads is not known, or changes");
        }
      }
      const auto ends_as = [&](const Dims* other) {
        return std::ranges::equal(std::span(*dims).last(2), std::span(*other).last(2));
      };
      if (first == nullptr) first = before = &*dims;
      if (Has(*value->producer(), kReshapes) ? !ends_as(before) && !ends_as(first)
                                             : dims->size() != before->size()) {
        return Stays("its scores are given other axes");
      }
      if ((*first)[first->size() - 2] == 1 && (*dims)[dims->size() - 2] != 1) {
        return Stays("its mask spreads one query over several rows");
      }
      before = &*dims;
    }
    return absl::OkStatus();
  }

  // A mask is added, so what hides a score has to swallow it too. A number that does not can be
  // replaced by one that does, unless another mask or a bias is to be weighed against it.
  absl::Status CheckHiddenScores() {
    const bool is_alone = std::ranges::count_if(found_.steps, [](const ScoreStep& it) {
                            return it.kind != ScoreStep::Kind::kScale;
                          }) == 1;
    // Kernels add float16 in float32, where none of its finite numbers swallows a score.
    const bool is_wide = found_.type == DataType::kFloat;
    const double swallows = is_wide ? kLeastThatSwallows : -HUGE_VAL;
    double scale = 1;
    for (ScoreStep& step : std::views::reverse(found_.steps)) {
      if (step.kind == ScoreStep::Kind::kHide && !(step.number * scale <= swallows)) {
        if (!is_wide || !is_alone || !(step.number * scale <= kLeastThatHides)) {
          return Stays("its hidden scores are not low enough to be written as a sum");
        }
        step.number = LowestOf(found_.type) / std::max(scale, 1.0);
      }
      scale *= step.kind == ScoreStep::Kind::kScale ? step.number : 1;
    }
    return absl::OkStatus();
  }

  Node& softmax_;
  const Analysis& analysis_;
  Scores found_;
  std::vector<const Value*> way_;  // From the product to the mixture's input.
  int nodes_left_ = kMostNodesAround;
};

}  // namespace

absl::StatusOr<Scores> FindScoresAround(Node& softmax, const Analysis& analysis) {
  return ScoreFinder(softmax, analysis).Find();
}

}  // namespace onnxmill
