#include "engine/verify/drop.h"

#include <algorithm>
#include <cmath>

#include "engine/verify/tolerance.h"

namespace onnxmill {
namespace {

// Unlike the shares of positions, it shows on a few samples too.
constexpr double kDropForEachNat = 0.25;
// A box that overlaps the original's by less than 0.75 is seldom a lost detection, and an object
// that one query of a detector loses is mostly taken by another.
constexpr double kDropForEachBox = 0.2;
constexpr double kDropForEachQuery = 0.1;

}  // namespace

double DropOf(const OutputTally& tally) {
  const v1::OutputComparison it = HoldToLimits(tally, {.rounding = Rounding::kInt8});
  if (!it.has_tolerance() || it.new_non_finite() > 0) return 1;
  const v1::Tolerance& limits = it.tolerance();
  if (it.has_cosine() && it.max_abs_error() <= limits.abs_error()) return 0;

  // However few detections there are, they say more than the boxes of all queries do.
  if (tally.Has(v1::ROLE_BOXES) && tally.lost().count > 0) {
    return kDropForEachBox * tally.lost().lost / tally.lost().whole;
  }

  // A loss follows a share, and the square of an error.
  double drop = limits.has_max_kl() ? kDropForEachNat * it.kl() : 0;
  const auto count = [&](double strain) {
    drop = std::max(drop, kDropAtTheDefaultLimits * strain);
  };
  count(it.mismatch() / limits.max_mismatch());
  if (limits.has_max_rms_error()) {
    // What reads features is not seen here, and a speech decoder forgives them little. So an
    // estimate does not count on their leeway.
    const bool has_leeway = tally.kind() == ScoreKind::kFeatures &&
                            !(tally.purpose() && tally.purpose()->holds_confidences);
    count(std::pow(it.rms_error() * (has_leeway ? kFeatureLeeway : 1) / limits.max_rms_error(), 2));
  }
  if (limits.has_min_confident_agreement()) {
    count((1 - it.confident_agreement()) / (1 - limits.min_confident_agreement()));
  }
  for (const v1::TaskFigure& figure : it.task_figures()) {
    // The worst label and the worst channel say little of the whole.
    if (!figure.has_limit() || figure.measure() == v1::MEASURE_LOST_LABEL ||
        figure.measure() == v1::MEASURE_CHANNEL_ERROR) {
      continue;
    }
    const double strain = figure.value() / figure.limit();
    if (figure.measure() == v1::MEASURE_LOST_FOREGROUND && tally.purpose()->is_beside_boxes) {
      drop = std::max(drop, kDropForEachQuery * figure.value());
    } else {
      count(figure.measure() >= v1::MEASURE_SCALE ? strain * strain : strain);
    }
  }
  return std::min(drop, 1.0);
}

}  // namespace onnxmill
