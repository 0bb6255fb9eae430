#include "engine/tensor/permuted_payload.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>
#include <functional>
#include <mutex>
#include <numeric>
#include <utility>
#include <vector>

namespace onnxmill {
namespace {

// A read this short, such as a look at how a tensor begins, is not worth a whole band.
constexpr uint64_t kShortRead = 4 * kKiB;

// One axis of a box that is copied. The strides are in bytes.
struct Axis {
  uint64_t size;
  uint64_t from_stride;
  uint64_t to_stride;
};

template <uint64_t kWidth>
void CopyRow(Axis axis, const char* from, char* to) {
  for (uint64_t i = 0; i < axis.size; ++i) {
    std::memcpy(to + (i * kWidth), from + (i * axis.from_stride), kWidth);
  }
}

// The last axis is dense in `to`.
void CopyTile(std::span<const Axis> axes, const char* from, char* to) {
  const Axis axis = axes.front();
  if (axes.size() == 1 && axis.to_stride == 4) return CopyRow<4>(axis, from, to);
  if (axes.size() == 1 && axis.to_stride == 2) return CopyRow<2>(axis, from, to);
  for (uint64_t i = 0; i < axis.size; ++i, from += axis.from_stride, to += axis.to_stride) {
    if (axes.size() == 1) {
      std::memcpy(to, from, axis.to_stride);
    } else {
      CopyTile(axes.subspan(1), from, to);
    }
  }
}

// Halves the box until both sides of a piece fit the cache.
void CopyBox(std::span<Axis> axes, uint64_t elements, const char* from, char* to) {
  if (elements <= 1024) return CopyTile(axes, from, to);
  Axis& longest = *std::ranges::max_element(axes, {}, &Axis::size);
  const uint64_t size = longest.size;
  const uint64_t half = size / 2;
  longest.size = half;
  CopyBox(axes, elements / size * half, from, to);
  longest.size = size - half;
  CopyBox(axes, elements / size * (size - half), from + (half * longest.from_stride),
          to + (half * longest.to_stride));
  longest.size = size;
}

// Reads a box of `source` into `to`. Each of `axes` is a loop around reads of `run` bytes.
absl::Status ReadBox(const Payload& source, std::span<const Axis> axes, uint64_t run,
                     uint64_t offset, char* to) {
  if (axes.empty()) return source.Read(offset, {to, run});
  const Axis axis = axes.front();
  for (uint64_t i = 0; i < axis.size; ++i) {
    ABSL_RETURN_IF_ERROR(ReadBox(source, axes.subspan(1), run, offset + (i * axis.from_stride),
                                 to + (i * axis.to_stride)));
  }
  return absl::OkStatus();
}

struct Band {
  uint64_t owner = 0;
  uint64_t offset = 0;
  std::once_flag filled;
  absl::Status status;
  std::unique_ptr<char[]> bytes;
};

}  // namespace

class Permuter::Bands {
 public:
  explicit Bands(uint64_t band_bytes) : band_bytes_(band_bytes) {}

  uint64_t band_bytes() const { return band_bytes_; }
  uint64_t NewOwner() { return ++owners_; }

  // A thread keeps its band for as long as it reads it, even after others have pushed it out.
  std::shared_ptr<Band> Find(uint64_t owner, uint64_t offset) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find_if(
        recent_, [&](const auto& band) { return band->owner == owner && band->offset == offset; });
    std::shared_ptr<Band> band = found != recent_.end() ? *found : std::make_shared<Band>();
    if (found != recent_.end()) {
      recent_.erase(found);
    } else {
      band->owner = owner;
      band->offset = offset;
      if (recent_.size() == kKept) recent_.pop_back();
    }
    recent_.push_front(band);
    return band;
  }

 private:
  // Each of the writer's threads may be in a band of its own.
  static constexpr size_t kKept = 8;

  uint64_t band_bytes_;
  std::atomic<uint64_t> owners_ = 0;
  std::mutex mutex_;
  std::deque<std::shared_ptr<Band>> recent_;
};

class Permuter::Permuted final : public Payload {
 public:
  // `axes` are those of the result, with their strides in `source` and in the result.
  Permuted(PayloadPtr source, std::vector<Axis> axes, std::shared_ptr<Bands> bands)
      : Payload(source->size()),
        source_(std::move(source)),
        axes_(std::move(axes)),
        bands_(std::move(bands)),
        owner_(bands_->NewOwner()) {}

  absl::Status Read(uint64_t offset, std::span<char> out) const override {
    const bool is_short = out.size() <= kShortRead && kShortRead < bands_->band_bytes();
    while (!out.empty()) {
      const Place place = Locate(offset, is_short ? out.size() : bands_->band_bytes());
      const std::shared_ptr<Band> band =
          is_short ? std::make_shared<Band>() : bands_->Find(owner_, place.offset);
      std::call_once(band->filled, [&] { band->status = Fill(place, *band); });
      ABSL_RETURN_IF_ERROR(band->status);
      const uint64_t size = std::min(out.size(), place.offset + place.size - offset);
      std::memcpy(out.data(), band->bytes.get() + (offset - place.offset), size);
      offset += size;
      out = out.subspan(size);
    }
    return absl::OkStatus();
  }

 private:
  // A band: one index on each axis before `axis`, a range on that, and the whole of the rest.
  struct Place {
    size_t axis;
    uint64_t offset;
    uint64_t size;
  };

  Place Locate(uint64_t offset, uint64_t band_bytes) const {
    size_t axis = 0;
    while (axis + 1 < axes_.size() && axes_[axis].to_stride > band_bytes) ++axis;
    const uint64_t stride = axes_[axis].to_stride;
    const uint64_t whole = stride * axes_[axis].size;
    const uint64_t step = std::max<uint64_t>(1, band_bytes / stride) * stride;
    const uint64_t within = offset % whole / step * step;
    return {axis, offset - (offset % whole) + within, std::min(step, whole - within)};
  }

  absl::Status Fill(const Place& place, Band& band) const {
    uint64_t corner = 0;
    for (const Axis& axis : axes_) {
      corner += place.offset / axis.to_stride % axis.size * axis.from_stride;
    }
    std::vector<Axis> box(axes_.begin() + static_cast<int64_t>(place.axis), axes_.end());
    box.front().size = place.size / box.front().to_stride;

    // The box is first read as it lies in the source, in runs as long as they can be.
    std::vector<Axis*> innermost_first;
    innermost_first.reserve(box.size());
    for (Axis& axis : box) innermost_first.push_back(&axis);
    std::ranges::sort(innermost_first, {}, &Axis::from_stride);
    const uint64_t width = axes_.back().to_stride;
    std::vector<Axis> loops;
    uint64_t run = width;
    uint64_t stride = width;
    for (Axis* axis : innermost_first) {
      if (loops.empty() && axis->from_stride == run) {
        run *= axis->size;
      } else {
        loops.insert(loops.begin(), {axis->size, axis->from_stride, stride});
      }
      axis->from_stride = std::exchange(stride, stride * axis->size);
    }
    const auto unturned = std::make_unique_for_overwrite<char[]>(place.size);
    ABSL_RETURN_IF_ERROR(ReadBox(*source_, loops, run, corner, unturned.get()));
    band.bytes = std::make_unique_for_overwrite<char[]>(place.size);
    CopyBox(box, place.size / width, unturned.get(), band.bytes.get());
    return absl::OkStatus();
  }

  PayloadPtr source_;
  std::vector<Axis> axes_;
  std::shared_ptr<Bands> bands_;
  uint64_t owner_;
};

Permuter::Permuter(uint64_t band_bytes) : bands_(std::make_shared<Bands>(band_bytes)) {}

PayloadPtr Permuter::Permute(PayloadPtr source, uint64_t width, std::span<const int64_t> dims,
                             std::span<const int64_t> order) const {
  if (source->size() == 0) return source;
  std::vector<uint64_t> strides(dims.size());
  std::exclusive_scan(dims.rbegin(), dims.rend(), strides.rbegin(), width, std::multiplies());
  // Axes of size 1 drop out, and neighbours that stay neighbours become one.
  std::vector<Axis> axes;
  uint64_t to_stride = source->size();
  for (const int64_t from : order) {
    const uint64_t size = dims[from];
    if (size == 1) continue;
    Axis axis = {size, strides[from], to_stride /= size};
    if (!axes.empty() && axes.back().from_stride == size * axis.from_stride) {
      axis.size *= axes.back().size;
      axes.pop_back();
    }
    axes.push_back(axis);
  }
  if (axes.size() <= 1) return source;
  return std::make_shared<Permuted>(std::move(source), std::move(axes), bands_);
}

}  // namespace onnxmill
