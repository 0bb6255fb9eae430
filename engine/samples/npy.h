#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "engine/ir/tensor.h"

namespace onnxmill {

// An array in a file, of which only the header has been read.
struct SavedArray {
  std::string name;
  DataType type;
  Ints dims;
  std::function<absl::StatusOr<Tensor>()> read;

  static SavedArray Of(std::string name, const Tensor& tensor);
};

inline constexpr uint64_t kNpyStartBytes = 16 * kKiB;

// Takes what numpy.save writes: numbers, booleans and text, in either byte order and either layout.
// `start` is the first kNpyStartBytes of a file of `size`, and `whole` gives all of it when the
// array is read. The tensor reads from that where it can.
absl::StatusOr<SavedArray> OpenNpy(std::string name, std::string_view start, uint64_t size,
                                   std::function<absl::StatusOr<PayloadPtr>()> whole);
absl::StatusOr<SavedArray> OpenNpy(std::string name, const PayloadPtr& file);

}  // namespace onnxmill
