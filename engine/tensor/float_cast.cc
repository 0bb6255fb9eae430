#include "engine/tensor/float_cast.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "engine/tensor/kernels.h"
#include "engine/tensor/rounding_kernels.h"

namespace onnxmill {
namespace {

constexpr uint64_t kRun = LossMeter::kRun;
constexpr uint64_t kBlockValues = kBlockBytes / sizeof(float);

constexpr auto kFormats = std::to_array<FloatFormat>({
    {DataType::kFloat, 4, std::numeric_limits<float>::max(),
     [](std::span<const float> in, char* out) { std::memcpy(out, in.data(), in.size_bytes()); },
     [](const char* in, std::span<float> out) { std::memcpy(out.data(), in, out.size_bytes()); }},
    {DataType::kFloat16, 2, kMaxFloat16, ConvertToFloat16, WidenFloat16},
    {DataType::kBfloat16, 2, kMaxBfloat16, ConvertToBfloat16, WidenBfloat16},
});

class FloatCast final : public Payload {
 public:
  FloatCast(PayloadPtr source, const FloatFormat& from, const FloatFormat& to,
            std::shared_ptr<LossMeter> meter)
      : Payload(source->size() / from.bytes * to.bytes),
        source_(std::move(source)),
        from_(from),
        to_(to),
        meter_(std::move(meter)) {}

  absl::Status Read(uint64_t offset, std::span<char> out) const override {
    if (out.empty()) return absl::OkStatus();
    // Whole elements, and at either end the whole of a run that nobody has measured.
    uint64_t first = offset / to_.bytes;
    uint64_t end = (offset + out.size() + to_.bytes - 1) / to_.bytes;
    if (meter_ != nullptr && !meter_->IsClaimed(first / kRun)) first -= first % kRun;
    if (meter_ != nullptr && !meter_->IsClaimed((end - 1) / kRun)) end = EndOfRun(end - 1);

    const auto buffer =
        std::make_unique_for_overwrite<float[]>(std::min(end - first, kBlockValues));
    while (first < end) {
      const uint64_t stop = std::min(end, first - (first % kRun) + kBlockValues);
      const std::span<float> block(buffer.get(), stop - first);
      ABSL_RETURN_IF_ERROR(from_.Read(*source_, first, block));
      Convert(block, first, offset, out);
      first = stop;
    }
    return absl::OkStatus();
  }

 private:
  uint64_t EndOfRun(uint64_t element) const {
    return std::min(element - (element % kRun) + kRun, size() / to_.bytes);
  }

  // `block` begins at element `at`, and `out` at byte `offset`.
  void Convert(std::span<const float> block, uint64_t at, uint64_t offset,
               std::span<char> out) const {
    Loss loss;
    uint64_t measured = 0;
    std::array<char, kRun * sizeof(float)> bytes;
    std::array<float, kRun> restored;
    while (!block.empty()) {
      const std::span<const float> run = block.first(std::min(block.size(), EndOfRun(at) - at));
      to_.store(run, bytes.data());
      if (meter_ != nullptr && meter_->Claim(at / kRun)) {
        to_.load(bytes.data(), {restored.data(), run.size()});
        loss += MeasureLoss(run, restored.data(), to_.max);
        measured += run.size();
      }
      const uint64_t start = at * to_.bytes;
      const uint64_t from = std::max(start, offset);
      const uint64_t to = std::min(start + (run.size() * to_.bytes), offset + out.size());
      if (from < to) std::memcpy(&out[from - offset], &bytes[from - start], to - from);
      block = block.subspan(run.size());
      at += run.size();
    }
    if (measured > 0) meter_->Add(loss, measured);
  }

  PayloadPtr source_;
  const FloatFormat& from_;
  const FloatFormat& to_;
  std::shared_ptr<LossMeter> meter_;
};

// A finite value past float32's range becomes its limit.
class NarrowedDoubles final : public Payload {
 public:
  NarrowedDoubles(PayloadPtr source, std::shared_ptr<LossMeter> meter)
      : Payload(source->size() / 2), source_(std::move(source)), meter_(std::move(meter)) {}

  absl::Status Read(uint64_t offset, std::span<char> out) const override {
    std::array<double, kRun> wide;
    std::array<float, kRun> narrow;
    while (!out.empty()) {
      const uint64_t run = offset / sizeof(narrow);
      const uint64_t count = std::min(kRun, (size() / sizeof(float)) - (run * kRun));
      ABSL_RETURN_IF_ERROR(source_->Read(
          run * sizeof(wide), {reinterpret_cast<char*>(wide.data()), count * sizeof(double)}));
      const Loss loss = Round(std::span(wide).first(count), narrow);
      if (meter_ != nullptr && meter_->Claim(run)) meter_->Add(loss, count);
      const uint64_t skipped = offset % sizeof(narrow);
      const uint64_t size = std::min(out.size(), (count * sizeof(float)) - skipped);
      std::memcpy(out.data(), reinterpret_cast<const char*>(narrow.data()) + skipped, size);
      out = out.subspan(size);
      offset += size;
    }
    return absl::OkStatus();
  }

 private:
  static Loss Round(std::span<const double> values, std::span<float> rounded) {
    constexpr double kLimit = std::numeric_limits<float>::max();
    Loss loss;
    for (size_t i = 0; const double value : values) {
      const float near = rounded[i++] =
          static_cast<float>(std::isinf(value) ? value : std::clamp(value, -kLimit, kLimit));
      if (std::abs(value) <= kLimit) {
        loss += {value * value, (value - near) * (value - near), std::abs(value - near), 0,
                 near == 0 && value != 0 ? 1U : 0U};
      } else if (std::isfinite(value)) {
        ++loss.clamped;
      }
    }
    return loss;
  }

  PayloadPtr source_;
  std::shared_ptr<LossMeter> meter_;
};

}  // namespace

const FloatFormat* FloatFormat::Of(DataType type) {
  const auto* found = std::ranges::find(kFormats, type, &FloatFormat::type);
  return found == kFormats.end() ? nullptr : found;
}

absl::Status FloatFormat::Read(const Payload& payload, uint64_t first,
                               std::span<float> values) const {
  if (type == DataType::kFloat) {
    return payload.Read(first * bytes,
                        {reinterpret_cast<char*>(values.data()), values.size_bytes()});
  }
  const auto stored = std::make_unique_for_overwrite<char[]>(values.size() * bytes);
  ABSL_RETURN_IF_ERROR(payload.Read(first * bytes, {stored.get(), values.size() * bytes}));
  load(stored.get(), values);
  return absl::OkStatus();
}

void FloatFormat::Round(std::span<float> values) const {
  const auto stored = std::make_unique_for_overwrite<char[]>(values.size() * bytes);
  store(values, stored.get());
  load(stored.get(), values);
}

float LowestOf(DataType type) {
  const FloatFormat* format = FloatFormat::Of(type);
  return format != nullptr ? -format->max : std::numeric_limits<float>::lowest();
}

PayloadPtr FloatCastPayload(PayloadPtr values, DataType from, DataType to,
                            std::shared_ptr<LossMeter> meter) {
  if (from == to) return values;
  if (from == DataType::kDouble) {
    return std::make_shared<NarrowedDoubles>(std::move(values), std::move(meter));
  }
  return std::make_shared<FloatCast>(std::move(values), *FloatFormat::Of(from),
                                     *FloatFormat::Of(to), std::move(meter));
}

}  // namespace onnxmill
