// The sum of the products of each two input channels of a layer, and then its Cholesky factor, in
// one triangle of memory.
//
// The upper triangle is cut into panels of 96 columns. Each is a matrix of its own, which reaches
// down to the diagonal. A thread works on whole panels, so no sum depends on how many there are.

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/tensor/spill.h"

namespace onnxmill {

class Hessian {
 public:
  static constexpr size_t kPanel = 96;

  // With the rows that wait to be added.
  static uint64_t BytesFor(size_t channels);

  explicit Hessian(size_t channels)
      : channels_(channels),
        panels_((channels + kPanel - 1) / kPanel),
        sums_(BytesFor(channels) / sizeof(float)) {}

  size_t channels() const { return channels_; }
  size_t panels() const { return panels_; }
  // For row <= column.
  float& at(size_t row, size_t column) { return sums_[PlaceOf(row, column)]; }
  const float& at(size_t row, size_t column) const { return sums_[PlaceOf(row, column)]; }

  // Rows of one value for each channel. Their products count `weight` times. A few rows would each
  // take a pass over all the sums, so they wait for more, or for Flush.
  void Add(std::span<const float> rows, float weight = 1, int threads = 1);
  void Flush(int threads);

  // Both are flushed, and `other` may be set aside.
  absl::Status Add(const Hessian& other);
  bool is_in_memory() const { return aside_ == nullptr; }

  // Puts the channel `order[i]` into place i.
  void Reorder(std::span<const size_t> order);
  // Replaces H with the upper triangle U for which U'U = H. False if there is none.
  bool Factor(int threads);

  // It waits in scratch space, and takes no memory, from the first until the second.
  absl::Status SetAside(Spill& spill);
  absl::Status TakeBack();

 private:
  static size_t StartOf(size_t panel) { return panel * (panel + 1) / 2 * kPanel * kPanel; }
  static size_t PlaceOf(size_t row, size_t column) {
    return StartOf(column / kPanel) + (row * kPanel) + (column % kPanel);
  }

  float* WaitingIn(size_t panel);
  void Swap(size_t first, size_t second);
  bool FactorTile(size_t band, size_t panel);

  size_t channels_;
  size_t panels_;
  std::vector<float> sums_;  // And then the rows that wait, in panels too.
  size_t waiting_ = 0;
  PayloadPtr aside_;
};

}  // namespace onnxmill
