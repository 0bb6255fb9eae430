#include "passes/quantization/ladder.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <utility>

namespace onnxmill {
namespace {

constexpr double kRungRatio = 1.03;

struct LadderStep {
  size_t part;
  size_t option;
  double cost;
  double gain;  // The harm that it spares for each unit of cost.
};

// The next on the lower hull of the part's options.
std::optional<LadderStep> StepFrom(size_t from, size_t part,
                                   std::span<const LadderOption> options) {
  std::optional<LadderStep> best;
  for (size_t i = 0; i < options.size(); ++i) {
    if (!(options[i].harm < options[from].harm)) continue;
    const double cost = options[i].cost - options[from].cost;
    const double gain = cost > 0 ? (options[from].harm - options[i].harm) / cost : HUGE_VAL;
    if (!best || gain > best->gain) best = {part, i, cost, gain};
  }
  return best;
}

}  // namespace

std::vector<Rung> LadderOf(std::span<const std::vector<LadderOption>> parts, double fixed_cost) {
  Rung rung;
  std::vector<LadderStep> steps;
  double cost = fixed_cost;
  for (const std::vector<LadderOption>& options : parts) {
    const auto cheapest = std::ranges::min_element(
        options, {}, [](const LadderOption& it) { return std::pair(it.cost, it.harm); });
    const size_t part = rung.size();
    cost += cheapest->cost;
    double last_gain = HUGE_VAL;
    for (size_t at = rung.emplace_back(cheapest - options.begin());
         const std::optional<LadderStep> step = StepFrom(at, part, options); at = step->option) {
      // Rounding must not put a part's steps out of order.
      steps.push_back(*step);
      steps.back().gain = last_gain = std::min(last_gain, step->gain);
    }
  }
  std::ranges::stable_sort(steps, std::greater(), &LadderStep::gain);

  std::vector<Rung> ladder = {rung};
  double reach = cost * kRungRatio;
  for (const LadderStep& step : steps) {
    if (cost + step.cost > reach) {
      if (rung != ladder.back()) ladder.push_back(rung);
      reach = std::max(cost * kRungRatio, cost + step.cost);
    }
    cost += step.cost;
    rung[step.part] = step.option;
  }
  if (rung != ladder.back()) ladder.push_back(std::move(rung));
  return ladder;
}

}  // namespace onnxmill
