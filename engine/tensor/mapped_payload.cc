#include "engine/tensor/mapped_payload.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <memory>
#include <utility>

#include "engine/tensor/kernels.h"

namespace onnxmill {
namespace {

class Mapped : public Payload {
 public:
  Mapped(PayloadPtr source, uint64_t from_width, uint64_t to_width, ElementMap map)
      : Payload(source->size() / from_width * to_width),
        source_(std::move(source)),
        from_width_(from_width),
        to_width_(to_width),
        map_(std::move(map)) {}

  const PayloadPtr& source() const { return source_; }
  bool prefers_order() const final { return source_->prefers_order(); }

  absl::Status Read(uint64_t offset, std::span<char> out) const final {
    // The range may begin or end in the middle of an element.
    uint64_t first = offset / to_width_;
    uint64_t skip = offset % to_width_;
    const uint64_t end = (offset + out.size() + to_width_ - 1) / to_width_;
    const uint64_t step = std::min(end - first, kBlockBytes / std::max(from_width_, to_width_));
    const auto from = std::make_unique_for_overwrite<char[]>(step * from_width_);
    const auto to = std::make_unique_for_overwrite<char[]>(step * to_width_);
    for (; !out.empty(); first += step, skip = 0) {
      const uint64_t count = std::min(step, end - first);
      const std::span<char> block(from.get(), count * from_width_);
      ABSL_RETURN_IF_ERROR(source_->Read(first * from_width_, block));
      ABSL_RETURN_IF_ERROR(map_(first, block, {to.get(), count * to_width_}));
      const uint64_t size = std::min(out.size(), (count * to_width_) - skip);
      std::memcpy(out.data(), to.get() + skip, size);
      out = out.subspan(size);
    }
    return absl::OkStatus();
  }

 private:
  PayloadPtr source_;
  uint64_t from_width_;
  uint64_t to_width_;
  ElementMap map_;
};

absl::Status CheckRange(std::span<const float> values, std::span<const float> scaled) {
  if (std::isfinite(std::bit_cast<float>(MaxMagnitudeBits(scaled))) ||
      std::ranges::equal(values, scaled,
                         [](float a, float b) { return std::isfinite(a) == std::isfinite(b); })) {
    return absl::OkStatus();
  }
  return Error(Reason::kCannotConvert,
               "a weight overflows with the scale that was folded into it.\nUse "
               "simplify(skip=fuse_into_weights).");
}

class Scaled final : public Mapped {
 public:
  Scaled(PayloadPtr floats, ChannelLayout layout, std::vector<double> factors)
      : Mapped(std::move(floats), sizeof(float), sizeof(float),
               [this](uint64_t first, std::span<const char> from, std::span<char> to) {
                 const std::span values(reinterpret_cast<const float*>(from.data()),
                                        from.size() / sizeof(float));
                 const std::span scaled(reinterpret_cast<float*>(to.data()), values.size());
                 Scale(first, values.data(), scaled);
                 return CheckRange(values, scaled);
               }),
        layout_(layout),
        factors_(std::move(factors)) {}

  const ChannelLayout& layout() const { return layout_; }
  const std::vector<double>& factors() const { return factors_; }

 private:
  void Scale(uint64_t index, const float* from, std::span<float> to) const {
    const auto [run, period, group] = layout_;
    while (!to.empty()) {
      const uint64_t place = (index / run) % period;
      const double* factor = &factors_[(index / group * period) + place];
      // With runs of one, a stretch goes along the factors; otherwise it has one factor.
      const uint64_t count = std::min(to.size(), run == 1 ? period - place : run - (index % run));
      const uint64_t stride = run == 1 ? 1 : 0;
      for (uint64_t i = 0; i < count; ++i) to[i] = static_cast<float>(from[i] * factor[i * stride]);
      index += count;
      from += count;
      to = to.subspan(count);
    }
  }

  ChannelLayout layout_;
  std::vector<double> factors_;
};

}  // namespace

PayloadPtr MappedPayload(PayloadPtr source, uint64_t from_width, uint64_t to_width,
                         ElementMap map) {
  return std::make_shared<Mapped>(std::move(source), from_width, to_width, std::move(map));
}

PayloadPtr ScaledPayload(PayloadPtr floats, ChannelLayout layout, std::vector<double> factors) {
  // However often a weight is scaled, it is read and rounded once.
  if (const auto* inner = dynamic_cast<const Scaled*>(floats.get());
      inner != nullptr && inner->layout() == layout) {
    std::ranges::transform(factors, inner->factors(), factors.begin(), std::multiplies());
    return std::make_shared<Scaled>(inner->source(), layout, std::move(factors));
  }
  return std::make_shared<Scaled>(std::move(floats), layout, std::move(factors));
}

}  // namespace onnxmill
