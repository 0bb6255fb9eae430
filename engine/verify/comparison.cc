#include "engine/verify/comparison.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <string>
#include <vector>

#include "base/text.h"
#include "engine/ir/types.h"
#include "engine/runtime/sample_types.h"
#include "engine/verify/boxes.h"
#include "engine/verify/reals.h"
#include "engine/verify/task_figures.h"

namespace onnxmill {
namespace {

struct Scale {
  // Scores that are masked out are far below all the rest, and would drown any error in those.
  double mask_level = -HUGE_VAL;
  double rms = 0;  // Of the finite values that are not masked.
};

absl::StatusOr<Scale> ScaleOf(std::span<const Tensor> values) {
  struct Group {
    long double squares = 0;
    uint64_t count = 0;
  } low, others;
  double nearest = HUGE_VAL;
  double largest_other = 0;
  ABSL_RETURN_IF_ERROR(ForEachReal(values, {}, [&](double value, double /*nothing*/) {
    if (!std::isfinite(value)) return;
    const long double square = static_cast<long double>(value) * value;
    if (value <= kMaskLevel) {
      nearest = std::min(nearest, -value);
      low = {low.squares + square, low.count + 1};
    } else {
      largest_other = std::max(largest_other, std::abs(value));
      others = {others.squares + square, others.count + 1};
    }
  }));
  const bool has_masks = largest_other > 0 && nearest > 20 * largest_other;
  if (!has_masks) others = {others.squares + low.squares, others.count + low.count};
  return Scale{
      has_masks ? kMaskLevel : -HUGE_VAL,
      static_cast<double>(std::sqrt(others.squares / std::max<uint64_t>(others.count, 1)))};
}

double RmsError(long double noise, long double signal) {
  if (noise == 0) return 0;
  return static_cast<double>(signal > 0 ? std::min(std::sqrt(noise / signal), 1e300L) : 1);
}

// Empty if they can be compared value by value.
std::string StructuralDifference(std::span<const Tensor> expected, std::span<const Tensor> actual) {
  if (expected.size() != actual.size()) {
    return absl::StrCat("holds ", Plural(actual.size(), "tensor"), " in place of ",
                        expected.size());
  }
  for (size_t i = 0; i < expected.size(); ++i) {
    const bool types_agree =
        expected[i].type() == actual[i].type() || (IsReal(expected[i]) && IsReal(actual[i]));
    if (!types_agree || !std::ranges::equal(expected[i].dims(), actual[i].dims())) {
      return absl::StrCat("is ", FormatType(actual[i]), " in place of ", FormatType(expected[i]));
    }
  }
  return "";
}

}  // namespace

absl::Status OutputTally::Add(size_t sample, std::span<const Tensor> original,
                              std::span<const Tensor> converted, std::span<const Tensor> scores) {
  std::vector<Tensor> expected(original.begin(), original.end());
  std::vector<Tensor> actual(converted.begin(), converted.end());
  for (size_t i = 0; i < std::min(actual.size(), expected.size()); ++i) {
    if (actual[i].type() != DataType::kInt32 || expected[i].type() != DataType::kInt64) continue;
    actual[i] = *WithNumberType(actual[i], DataType::kInt64);
  }
  const double lost_before = lost_.lost;
  if (Has(v1::ROLE_QUANTITY) && expected.size() == 1 && actual.size() == 1) {
    for (Tensor* it : {expected.data(), actual.data()}) {
      *it = WithNumberType(*it, DataType::kDouble).value_or(*it);
    }
  }
  if (std::string difference = StructuralDifference(expected, actual); !difference.empty()) {
    extremes_.set_verdict(v1::VERDICT_DIFFERS);
    if (extremes_.reason().empty()) extremes_.set_reason(std::move(difference));
    Rank(sample, HUGE_VAL);
    return absl::OkStatus();
  }
  ABSL_RETURN_IF_ERROR(AddScores(expected, actual));
  ABSL_ASSIGN_OR_RETURN(const double error, AddReals(expected, actual));
  ABSL_ASSIGN_OR_RETURN(const double mismatch, AddLabels(expected, actual));
  if (HasATask() && Has(v1::ROLE_BOXES) && expected.size() == 1 && scores.size() == 1) {
    is_scored_ = true;
    ABSL_RETURN_IF_ERROR(CompareBoxes(expected[0], actual[0], scores[0], lost_));
  }
  Rank(sample, error + mismatch + lost_.lost - lost_before);
  return absl::OkStatus();
}

absl::Status OutputTally::Add(size_t sample, const ListPair& list) {
  if (list.rows) {
    lost_ = {lost_.count + list.rows->count, lost_.whole + list.rows->whole,
             lost_.lost + list.rows->lost};
    if (list.rows->whole > 0) Rank(sample, list.rows->lost / list.rows->whole);
  }
  return Add(sample, {&list.expected, 1}, {&list.actual, 1});
}

void OutputTally::Rank(size_t sample, double badness) {
  if (badness <= worst_) return;
  worst_ = badness;
  worst_sample_ = sample;
}

absl::Status OutputTally::AddScores(std::span<const Tensor> expected,
                                    std::span<const Tensor> actual) {
  const auto first = std::ranges::find_if(expected, IsReal);
  if (!has_values_ && first != expected.end()) {
    ABSL_ASSIGN_OR_RETURN(const bool are_probabilities, AreProbabilities(*first));
    if (are_probabilities) kind_ = ScoreKind::kProbabilities;
  }
  for (size_t part = 0; part < expected.size(); ++part) {
    has_values_ |= ElementCount(expected[part].dims()) > 0;
    if (kind_ <= ScoreKind::kNone) continue;
    ABSL_RETURN_IF_ERROR(
        scores_.Add(expected[part], actual[part], kind_ == ScoreKind::kProbabilities));
  }
  return absl::OkStatus();
}

absl::StatusOr<double> OutputTally::AddReals(std::span<const Tensor> expected,
                                             std::span<const Tensor> actual) {
  ABSL_ASSIGN_OR_RETURN(const Scale scale, ScaleOf(expected));
  // Logits may all shift, unless they are those of boxes, which are often read through a Sigmoid.
  if (HasATask() && (kind_ < ScoreKind::kLogits || purpose_->is_beside_boxes) &&
      expected.size() == 1 && IsReal(expected[0])) {
    ABSL_RETURN_IF_ERROR(channels_.Add(expected[0], actual[0], scale.mask_level));
  }
  long double signal = 0;
  long double noise = 0;
  long double products = 0;  // Of each value and its error.
  uint64_t finite = 0;
  uint64_t changed = 0;
  double absolute = extremes_.max_abs_error();
  double relative = extremes_.max_rel_error();
  ABSL_RETURN_IF_ERROR(ForEachReal(expected, actual, [&](double a, double b) {
    if (std::isfinite(a) && a <= scale.mask_level && b <= scale.mask_level) return;
    if (!std::isfinite(a) || !std::isfinite(b)) {
      changed += a == b || (std::isnan(a) && std::isnan(b)) ? 0 : 1;
      return;
    }
    const long double error = static_cast<long double>(b) - a;
    signal += static_cast<long double>(a) * a;
    noise += error * error;
    products += error * a;
    ++finite;
    const double distance = std::abs(a - b);
    const double size = std::max(std::abs(a), scale.rms);
    absolute = std::max(absolute, distance);
    if (distance > relative * size) relative = size > 0 ? distance / size : std::max(relative, 1.0);
  }));
  extremes_.set_new_non_finite(std::max(extremes_.new_non_finite(), changed));
  if (finite > 0) {
    const long double other = std::max(signal + (2 * products) + noise, 0.0L);
    const long double norms = std::sqrt(signal) * std::sqrt(other);
    const auto cosine =
        static_cast<double>(norms > 0 ? (signal + products) / norms : (noise == 0 ? 1 : 0));
    extremes_.set_max_abs_error(absolute);
    extremes_.set_max_rel_error(relative);
    extremes_.set_cosine(std::clamp(cosine, -1.0, extremes_.has_cosine() ? extremes_.cosine() : 1));
    signal_ += signal;
    noise_ += noise;
    squared_error_.AddSample(static_cast<double>(noise), static_cast<double>(signal));
  }
  return changed > 0 ? HUGE_VAL : RmsError(noise, signal);
}

absl::StatusOr<double> OutputTally::AddLabels(std::span<const Tensor> expected,
                                              std::span<const Tensor> actual) {
  uint64_t count = 0;
  uint64_t different = 0;
  for (size_t part = 0; part < expected.size(); ++part) {
    if (IsReal(expected[part])) continue;
    const auto& words = expected[part].header().string_data();
    for (int i = 0; i < words.size(); ++i, ++count) {
      different += words[i] == actual[part].header().string_data(i) ? 0 : 1;
    }
    const size_t width = std::max(1, InfoOf(expected[part].type()).bits / 8);
    uint64_t offset = 0;
    std::string theirs;
    ABSL_RETURN_IF_ERROR(ForEachBlock(*expected[part].payload(), [&](std::string_view ours) {
      theirs.resize(ours.size());
      absl::Status read =
          actual[part].payload()->Read(std::exchange(offset, offset + ours.size()), theirs);
      for (size_t at = 0; at < ours.size(); at += width, ++count) {
        const int differs = ours.compare(at, width, theirs, at, width) == 0 ? 0 : 1;
        different += differs;
        if (!HasATask() || width > sizeof(int64_t)) continue;
        int64_t label = 0;
        std::memcpy(&label, &ours[at], width);
        by_label_.Add(label, 1, differs);
      }
      return read;
    }));
  }
  mismatches_.AddSample(static_cast<double>(different), static_cast<double>(count));
  return static_cast<double>(different) / static_cast<double>(std::max<uint64_t>(count, 1));
}

v1::OutputComparison OutputTally::Figures() const {
  v1::OutputComparison figures = extremes_;
  if (figures.has_cosine()) figures.set_rms_error(RmsError(noise_, signal_));
  if (labels() > 0) figures.set_mismatch(mismatches_.ratio());
  if (labels() > 0 && !figures.has_cosine()) figures.set_agreement(1 - figures.mismatch());
  scores_.Write(figures);
  if (purpose_) WriteTaskFigures(figures);
  return figures;
}

bool OutputTally::is_telling() const {
  if (Has(v1::ROLE_BOXES) && is_scored_) return lost_.count > 0;
  return labels() > 0 ? by_label_.size() != 1 : signal_ > 0;
}

void OutputTally::WriteTaskFigures(v1::OutputComparison& figures) const {
  if (Has(v1::ROLE_LIST) && lost_.whole > 0) {
    if (HasATask() || lost_.count >= 2 * kEnoughPositions) {
      AddFigure(figures, v1::MEASURE_LOST_ROWS, lost_.lost / lost_.whole);
    }
    // No row may have found a match.
    if (!figures.has_cosine() && !figures.has_mismatch()) figures.set_mismatch(0);
  }
  if (!HasATask()) return;
  if (Has(v1::ROLE_BOXES) && lost_.count >= kEnoughPositions) {
    return AddFigure(figures, v1::MEASURE_LOST_BOXES, lost_.lost / lost_.whole);
  }
  if (kind_ >= ScoreKind::kLikelyLogits) scores_.WriteTaskFigures(figures);
  if (!Has(v1::ROLE_LIST)) by_label_.Write(figures);
  channels_.Write(purpose_->holds_confidences, figures);
}

}  // namespace onnxmill
