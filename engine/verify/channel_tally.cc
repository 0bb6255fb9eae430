#include "engine/verify/channel_tally.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "engine/verify/reals.h"
#include "engine/verify/task_figures.h"

namespace onnxmill {
namespace {

// The features of a layer seldom fit. On a longer axis, only its confidences count, together.
constexpr int64_t kLongestShortAxis = 128;
constexpr int64_t kMostClasses = 2'048;
constexpr int64_t kMostFeatures = 8'192;
// Fewer values of a channel may all be near 0 by chance.
constexpr double kEnoughValues = 8;
// The sum of squares of a few confident detections. One at the threshold may come or go.
constexpr double kFewConfidences = 4;

}  // namespace

void ChannelTally::Sums::Add(double value, double error) {
  ++count;
  zeros += value == 0 ? 1 : 0;
  outside_unit += value < 0 || value > 1 ? 1 : 0;
  errors += error;
  signal += value * value;
  noise += error * error;
  products += value * error;
}

void ChannelTally::FitAxesTo(std::span<const int64_t> dims) {
  const bool is_first = all_.count == 0;
  if (!is_first && axes_.size() != dims.size()) axes_.clear();
  axes_.resize(dims.size());
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const bool is_followed = (axis > 0 || dims.size() == 1) &&
                             dims[axis] <= (axis == FeatureAxis() ? kMostFeatures : kMostClasses);
    if (is_first) axes_[axis].assign(is_followed ? dims[axis] : 0, {});
    if (std::ssize(axes_[axis]) != dims[axis]) axes_[axis].clear();
  }
}

absl::Status ChannelTally::Add(const Tensor& expected, const Tensor& actual, double mask_level) {
  const std::span<const int64_t> dims = expected.dims();
  FitAxesTo(dims);
  Ints place(dims.size(), 0);
  return ForEachReal({&expected, 1}, {&actual, 1}, [&](double a, double b) {
    if (std::isfinite(a - b) && a > mask_level) {
      all_.Add(a, b - a);
      for (size_t axis = 0; axis < dims.size(); ++axis) {
        if (!axes_[axis].empty()) axes_[axis][place[axis]].Add(a, b - a);
      }
    }
    for (size_t axis = dims.size(); axis-- > 0;) {
      if (++place[axis] < dims[axis]) break;
      place[axis] = 0;
    }
  });
}

// Noise that is added leaves the gain at 1, and noise that a normalization has followed leaves the
// norm at 1. A wrong scale moves both.
void ChannelTally::WriteScale(v1::OutputComparison& figures) const {
  const double gain = all_.products / all_.signal;
  const double norm = std::sqrt(std::max(1 + (2 * gain) + (all_.noise / all_.signal), 0.0)) - 1;
  AddFigure(figures, v1::MEASURE_SCALE,
            gain * norm > 0 ? std::min(std::abs(gain), std::abs(norm)) : 0);
}

void ChannelTally::WriteBias(v1::OutputComparison& figures) const {
  const bool has_channels = !axes_.empty() && !axes_[FeatureAxis()].empty() &&
                            axes_[FeatureAxis()].front().count >= kEnoughValues;
  double power = 0;
  for (const Sums& it : has_channels ? std::span(axes_[FeatureAxis()]) : std::span(&all_, 1)) {
    // Without the square of each error, which noise alone would leave in that of their sum.
    if (it.count > 1) power += ((it.errors * it.errors) - it.noise) / (it.count - 1);
  }
  AddFigure(figures, v1::MEASURE_BIAS, std::sqrt(std::max(power, 0.0) / all_.signal));
}

void ChannelTally::WriteWorstChannel(bool holds_confidences, v1::OutputComparison& figures) const {
  double worst = -1;
  std::string part;
  const auto consider = [&](double noise, double signal, auto&&... name) {
    if (signal <= 0 || std::sqrt(noise / signal) <= worst) return;
    worst = std::sqrt(noise / signal);
    part = absl::StrCat(name...);
  };
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    if (axes_[axis].size() < 2) continue;
    const bool is_short = std::ssize(axes_[axis]) <= kLongestShortAxis;
    Sums confidences;
    size_t count = 0;
    for (size_t index = 0; const Sums& it : axes_[axis]) {
      const bool is_confidence = holds_confidences && it.outside_unit == 0;
      if (is_confidence) {
        confidences.noise += it.noise;
        confidences.signal += it.signal;
        ++count;
      }
      // A channel that a Relu mostly shuts has a large error whenever it opens a little.
      if (is_short && it.count >= kEnoughValues && (is_confidence || 2 * it.zeros < it.count)) {
        consider(it.noise, it.signal + (is_confidence ? kFewConfidences : 0), "channel ", index,
                 " of axis ", axis);
      }
      ++index;
    }
    if (count > 0 && count < axes_[axis].size()) {
      consider(confidences.noise, confidences.signal + kFewConfidences, "the confidences of axis ",
               axis);
    }
  }
  if (worst >= 0) AddFigure(figures, v1::MEASURE_CHANNEL_ERROR, worst, part);
}

void ChannelTally::Write(bool holds_confidences, v1::OutputComparison& figures) const {
  if (all_.count < kEnoughValues || all_.signal <= 0 || !std::isfinite(all_.signal + all_.noise)) {
    return;
  }
  // Confidences that are all near 0 may be twice as large, and mean the same.
  if (!holds_confidences || all_.signal >= kFewConfidences) {
    WriteScale(figures);
    WriteBias(figures);
  }
  WriteWorstChannel(holds_confidences, figures);
}

}  // namespace onnxmill
