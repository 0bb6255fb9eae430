#include "engine/verify/task_limits.h"

#include <algorithm>
#include <array>
#include <optional>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace onnxmill {
namespace {

// A form that keeps 98% of its task's score should pass, and one that keeps under 95% fail. In
// 4 bits, those are 97% and 90%. docs/performance.md says what these make of real models.
struct TaskLimit {
  v1::Measure measure;
  double usual;
  double in_4_bits;
  std::string_view fault;  // Of $value, as a percentage, and $part.
};
constexpr auto kTaskLimits = std::to_array<TaskLimit>({
    {v1::MEASURE_LOST_SCORE, 0.04, 0.085,
     "loses $value of the original's confidence in its top classes"},
    {v1::MEASURE_LOST_FOREGROUND, 0.07, 0.13,
     "loses $value of what is not its most common label, $part"},
    {v1::MEASURE_LOST_LABEL, 0.5, 0.5, "loses $value of the label $part"},
    {v1::MEASURE_LOST_BOXES, 0.07, 0.1, "has another box for $value of the original's detections"},
    {v1::MEASURE_LOST_ROWS, 0.1, 0.15, "has rows that only one model lists, to $value"},
    {v1::MEASURE_SCALE, 0.05, 0.1, "has all its values too large or too small, by $value"},
    {v1::MEASURE_BIAS, 0.1, 0.2, "has a bias of $value of its size"},
    {v1::MEASURE_CHANNEL_ERROR, 0.4, 0.6, "has an RMS error of $value in $part"},
});

std::optional<double> TaskLimitFor(const TaskLimit& row, const OutputTally& tally,
                                   const Criteria& criteria) {
  const Purpose& purpose = *tally.purpose();
  if (row.measure == v1::MEASURE_LOST_ROWS && criteria.given.has_max_mismatch()) {
    return criteria.given.max_mismatch();
  }
  if (row.measure == v1::MEASURE_LOST_ROWS && criteria.given.has_min_agreement()) {
    return 1 - criteria.given.min_agreement();
  }
  // What a detector finds in noise is at its threshold, so only next to all of it counts.
  if (criteria.inputs_are_made_up) {
    return row.measure == v1::MEASURE_LOST_ROWS ? std::optional(0.9) : std::nullopt;
  }
  const double limit =
      criteria.leeway * (criteria.rounding == Rounding::kInt4 ? row.in_4_bits : row.usual);
  // A label does not show how close a call it was. A detector's queries take each other's objects.
  if (row.measure == v1::MEASURE_LOST_FOREGROUND &&
      (tally.labels() > 0 || purpose.is_beside_boxes)) {
    return 2.5 * limit;
  }
  // What reads features normalizes them, and a mask is larger or smaller as soon as its edges move.
  if (row.measure == v1::MEASURE_SCALE && tally.kind() == ScoreKind::kFeatures) return 2 * limit;
  // Of features, only the whole counts. A class of a mask may not vanish, though its edges move.
  if (row.measure == v1::MEASURE_CHANNEL_ERROR && tally.kind() == ScoreKind::kFeatures) {
    return purpose.holds_confidences ? std::optional(0.8) : std::nullopt;
  }
  return limit;
}

}  // namespace

std::string HoldToTaskLimits(const OutputTally& tally, const Criteria& criteria,
                             bool judged_otherwise, v1::OutputComparison& figures) {
  std::string reason;
  for (v1::TaskFigure& figure : *figures.mutable_task_figures()) {
    const TaskLimit& row = *std::ranges::find(kTaskLimits, figure.measure(), &TaskLimit::measure);
    const std::optional<double> limit = TaskLimitFor(row, tally, criteria);
    if (!limit || (judged_otherwise && row.measure != v1::MEASURE_LOST_ROWS)) continue;
    figure.set_limit(*limit);
    if (figure.value() <= *limit || !reason.empty()) continue;
    reason = absl::StrFormat(
        "%s, and the limit is %.3g%%",
        absl::StrReplaceAll(row.fault, {{"$value", absl::StrFormat("%.3g%%", 100 * figure.value())},
                                        {"$part", figure.part()}}),
        100 * *limit);
  }
  return reason;
}

}  // namespace onnxmill
