#include "engine/tensor/permuted_payload.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <deque>
#include <functional>
#include <mutex>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

namespace onnxmill {
namespace {

// A read this short, such as a look at how a tensor begins, is not worth a whole band.
constexpr uint64_t kShortRead = 4 * kKiB;

// A band that is gathered in shorter reads than this spends its time in system calls.
constexpr uint64_t kShortestRun = 256;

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

// The transpose of a matrix, from the transposes of its slabs, which lie one after another.
class Interleaved final : public Payload {
 public:
  // The sizes are those of a row of the result, and of the part of it that one whole slab has.
  Interleaved(PayloadPtr slabs, uint64_t row_bytes, uint64_t piece_bytes)
      : Payload(slabs->size()),
        slabs_(std::move(slabs)),
        row_bytes_(row_bytes),
        piece_bytes_(piece_bytes) {}

  absl::Status Read(uint64_t offset, std::span<char> out) const override {
    const uint64_t rows = size() / row_bytes_;
    while (!out.empty()) {
      const uint64_t within = offset % row_bytes_ % piece_bytes_;
      const uint64_t start = (offset % row_bytes_) - within;
      const uint64_t piece = std::min(piece_bytes_, row_bytes_ - start);
      const std::span<char> part = out.first(std::min(out.size(), piece - within));
      ABSL_RETURN_IF_ERROR(
          slabs_->Read((start * rows) + (offset / row_bytes_ * piece) + within, part));
      offset += part.size();
      out = out.subspan(part.size());
    }
    return absl::OkStatus();
  }

 private:
  PayloadPtr slabs_;
  uint64_t row_bytes_;
  uint64_t piece_bytes_;
};

absl::StatusOr<PayloadPtr> TurnInSlabs(const Payload& matrix, uint64_t rows, uint64_t width,
                                       uint64_t slab_bytes, Spill& spill) {
  const uint64_t row_bytes = matrix.size() / rows;
  const uint64_t step = std::max<uint64_t>(1, slab_bytes / row_bytes);
  const auto turn = [&](Spill::Append append) -> absl::Status {
    std::string slab;
    std::string turned;
    for (uint64_t top = 0; top < rows; top += step) {
      const uint64_t height = std::min(step, rows - top);
      slab.resize(height * row_bytes);
      turned.resize(slab.size());
      ABSL_RETURN_IF_ERROR(matrix.Read(top * row_bytes, slab));
      std::array box = {Axis{row_bytes / width, width, height * width},
                        Axis{height, row_bytes, width}};
      CopyBox(box, slab.size() / width, slab.data(), turned.data());
      ABSL_RETURN_IF_ERROR(append(turned));
    }
    return absl::OkStatus();
  };
  ABSL_ASSIGN_OR_RETURN(PayloadPtr slabs, spill.Store(turn));
  return std::make_shared<Interleaved>(std::move(slabs), rows * width, step * width);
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

  bool prefers_order() const override { return true; }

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

absl::StatusOr<PayloadPtr> Permuter::Permute(PayloadPtr source, uint64_t width,
                                             std::span<const int64_t> dims,
                                             std::span<const int64_t> order, Spill& spill) const {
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
  const uint64_t band = bands_->band_bytes();
  if (axes.size() == 2 && source->size() > band && axes[1].size * kShortestRun > band &&
      axes[1].from_stride <= band) {
    return TurnInSlabs(*source, axes[1].size, width, band, spill);
  }
  return std::make_shared<Permuted>(std::move(source), std::move(axes), bands_);
}

}  // namespace onnxmill
