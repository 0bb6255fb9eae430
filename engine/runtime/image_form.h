// An image as cameras give it, and the same image as a model was trained on it. These conversions
// are apart from the nodes that add_preprocessing writes, so that they can check those.

#pragma once

#include <cstdint>
#include <vector>

#include "base/error.h"
#include "engine/ir/tensor.h"

namespace onnxmill {

struct ImageForm {
  DataType pixel_type;
  DataType normal_type;
  // Where the channels are among the four axes: 1 or 3.
  int pixel_axis;
  int normal_axis;
  bool reverses_channels;
  // For each channel of the normalized image.
  Floats mean;
  Floats deviation;

  bool operator==(const ImageForm&) const = default;

  // The channel of either image that answers to this one of the other. Alpha stays last.
  int64_t Counterpart(int64_t channel) const {
    const int64_t colours = mean.size() == 4 ? 3 : std::ssize(mean);
    return reverses_channels && channel < colours ? colours - 1 - channel : channel;
  }

  absl::StatusOr<Tensor> Normalized(const Tensor& pixels) const;
  // The nearest ones. BAD_SAMPLE if many would be out of their type's range.
  absl::StatusOr<Tensor> Pixels(const Tensor& normalized) const;
};

// The `perm` of a Transpose that moves the channels of four axes from one place to another.
Ints ChannelsMoved(int from, int to);
onnx::TensorShapeProto WithChannelsMoved(const onnx::TensorShapeProto& shape, int from, int to);

}  // namespace onnxmill
