#include "engine/tensor/guided_quantizer.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <mutex>
#include <string>
#include <vector>

#include "engine/tensor/code_packing.h"
#include "engine/tensor/float_cast.h"
#include "engine/tensor/grid_search.h"
#include "engine/tensor/kernels.h"
#include "engine/tensor/product_kernels.h"
#include "engine/tensor/rounding_kernels.h"
#include "engine/tensor/scale_bytes.h"
#include "engine/tensor/transposed.h"

namespace onnxmill {
namespace {

// Some lines of a matrix. Each is a column here, so that a row holds one place of all of them.
class Strip {
 public:
  Strip(const QuantizeJob& job, uint64_t first, uint64_t lines)
      : job_(job),
        format_(*FloatFormat::Of(job.type)),
        first_(first),
        lines_(lines),
        values_(lines * job.line_length()),
        codes_(values_.size()),
        scales_(lines * job.groups_in_line()),
        zeros_(scales_.size()) {}

  // Whether all of its values are well within their type's range.
  absl::StatusOr<bool> Load() {
    if (job_.groups_along_rows) {
      ABSL_RETURN_IF_ERROR(format_.Read(*job_.matrix, first_ * job_.columns, values_));
      values_ = Transposed(values_, job_.columns);
    }
    for (uint64_t row = 0; !job_.groups_along_rows && row < job_.rows; ++row) {
      ABSL_RETURN_IF_ERROR(format_.Read(*job_.matrix, (row * job_.columns) + first_,
                                        std::span(values_).subspan(row * lines_, lines_)));
    }
    return std::bit_cast<float>(MaxMagnitudeBits(values_)) <= format_.max / 2;
  }

  void ChooseGrids(const Guidance& guidance) {
    std::vector<float> block;
    std::vector<float> importance;
    for (uint64_t group = 0; group < job_.groups_in_line(); ++group) {
      const uint64_t top = group * job_.group_size;
      const uint64_t places = std::min(job_.group_size, job_.line_length() - top);
      const float* values = &values_[top * lines_];
      importance.assign(&guidance.importance[top], &guidance.importance[top] + places);
      if (!guidance.factors.empty()) {
        block.assign(values, values + (places * lines_));
        values = block.data();
        for (uint64_t i = 0; i < places; ++i) {
          const float factor = guidance.factors[top + i];
          Multiply({&block[i * lines_], lines_}, factor);
          importance[i] /= factor * factor;
        }
      }
      SearchGrids(values, lines_, importance, rules_, &scales_[group * lines_],
                  &zeros_[group * lines_]);
    }
    if (job_.has_byte_scales) PutScalesOnSteps();
    format_.Round(scales_);
    std::ranges::replace(scales_, 0.0F, LeastScale(job_.type));
  }

  Loss Round(const Guidance& guidance) {
    Loss loss;
    std::vector<float> scaled;
    const auto round = [&](size_t place, std::span<const float> targets, float* restored) {
      if (!guidance.factors.empty()) {
        scaled.assign(targets.begin(), targets.end());
        Multiply(scaled, guidance.factors[place]);
        targets = scaled;
      }
      const size_t grids = place / job_.group_size * lines_;
      uint8_t* codes = &codes_[place * lines_];
      Quantize(targets, &scales_[grids], &zeros_[grids], rules_.max_code, codes, restored);
      for (size_t i = 0; rules_.min_code > 0 && i < lines_; ++i) {
        if (std::exchange(codes[i], std::max<uint8_t>(codes[i], 1)) == 0) {
          restored[i] += scales_[grids + i];
        }
      }
      if (!guidance.factors.empty()) Multiply({restored, lines_}, 1 / guidance.factors[place]);
      loss += MeasureLoss(Row(place), restored, std::numeric_limits<float>::max());
    };
    if (guidance.feedback != nullptr) guidance.feedback->Round(values_, lines_, round);
    std::vector<float> restored(lines_);
    for (size_t place = 0; guidance.feedback == nullptr && place < job_.line_length(); ++place) {
      round(place, Row(place), restored.data());
    }
    return loss;
  }

  LineCodes Take() const {
    auto [scales, steps] = StoredScales(job_, Transposed(scales_, lines_), steps_);
    const std::vector<uint8_t> codes = Transposed(codes_, lines_);
    const std::vector<uint8_t> zeros =
        Transposed(std::vector<uint8_t>(zeros_.begin(), zeros_.end()), lines_);
    return {MemoryPayload({codes.begin(), codes.end()}), MemoryPayload(std::move(scales)),
            MemoryPayload({zeros.begin(), zeros.end()}), MemoryPayload(std::move(steps))};
  }

 private:
  static void Multiply(std::span<float> values, float factor) {
    for (float& value : values) value *= factor;
  }

  void PutScalesOnSteps() {
    steps_.resize(lines_);
    for (size_t at = 0; at < scales_.size(); at += lines_) {
      for (size_t i = 0; i < lines_; ++i) {
        steps_[i] = std::max(steps_[i], std::abs(scales_[at + i]));
      }
    }
    for (float& step : steps_) step = StepFor(step, job_.symmetric);
    for (size_t at = 0; at < scales_.size(); at += lines_) {
      for (size_t i = 0; i < lines_; ++i) {
        scales_[at + i] = OnItsStep(scales_[at + i], steps_[i], job_.symmetric);
      }
    }
  }

  std::span<const float> Row(size_t place) const {
    return std::span(values_).subspan(place * lines_, lines_);
  }

  const QuantizeJob& job_;
  const FloatFormat& format_;
  GridRules rules_ = GridRules::Of(job_);
  uint64_t first_;
  uint64_t lines_;
  std::vector<float> values_;
  std::vector<uint8_t> codes_;
  std::vector<float> scales_;
  std::vector<float> zeros_;
  std::vector<float> steps_;
};

// It does not depend on the threads, and so neither do the sums.
uint64_t LinesInAStrip(const QuantizeJob& job) {
  const uint64_t most = std::clamp<uint64_t>(2 * kMiB / job.line_length(), 1, 128);
  return most < kProductColumns ? most : most / kProductColumns * kProductColumns;
}

}  // namespace

// The values, as many sums, the codes, and all of that transposed.
uint64_t BytesOfAThread(const QuantizeJob& job) {
  return 14 * LinesInAStrip(job) * job.line_length();
}

absl::StatusOr<std::optional<QuantizedMatrix>> QuantizeGuided(QuantizeJob job,
                                                              const Guidance& guidance,
                                                              Spill& spill, int threads) {
  constexpr auto kParts =
      std::to_array({&LineCodes::codes, &LineCodes::scales, &LineCodes::zeros, &LineCodes::steps});
  if (!job.groups_along_rows && job.matrix->prefers_order()) {
    ABSL_ASSIGN_OR_RETURN(job.matrix, spill.Lend(*job.matrix));
  }
  const uint64_t width = LinesInAStrip(job);
  std::vector<std::optional<LineCodes>> strips((job.lines() + width - 1) / width);
  std::vector<Loss> losses(strips.size());
  std::mutex mutex;
  ABSL_RETURN_IF_ERROR(ParallelFor(threads, strips.size(), [&](size_t i) -> absl::Status {
    Strip strip(job, i * width, std::min(width, job.lines() - (i * width)));
    ABSL_ASSIGN_OR_RETURN(const bool is_in_range, strip.Load());
    if (!is_in_range) return absl::OkStatus();
    strip.ChooseGrids(guidance);
    losses[i] = strip.Round(guidance);
    LineCodes& lines = strips[i].emplace(strip.Take());
    const std::scoped_lock lock(mutex);
    for (const auto part : kParts) {
      ABSL_ASSIGN_OR_RETURN(lines.*part, spill.Lend(*(lines.*part)));
    }
    return absl::OkStatus();
  }));
  if (!std::ranges::all_of(strips, &std::optional<LineCodes>::has_value)) return std::nullopt;

  LineCodes whole;
  for (const auto part : kParts) {
    std::vector<PayloadPtr> pieces(strips.size());
    std::ranges::transform(strips, pieces.begin(), [&](const auto& it) { return (*it).*part; });
    whole.*part = JoinedPayload(std::move(pieces));
  }
  ABSL_ASSIGN_OR_RETURN(QuantizedMatrix matrix, PackCodes(job, std::move(whole), spill));
  for (const Loss& loss : losses) matrix.loss += loss;
  return matrix;
}

}  // namespace onnxmill
