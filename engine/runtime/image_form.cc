#include "engine/runtime/image_form.h"

#include <algorithm>
#include <cmath>

#include "absl/functional/function_ref.h"
#include "engine/runtime/sample_types.h"

namespace onnxmill {
namespace {

// Moves the channels from one axis to another, and maps each value. `map` gets the channel that the
// value comes from, and returns the one that it goes to.
absl::StatusOr<Tensor> Rearranged(const Tensor& image, int from, int to, size_t channels,
                                  DataType type, absl::FunctionRef<int64_t(int64_t, float&)> map) {
  const std::optional<Tensor> floats = WithNumberType(image, DataType::kFloat);
  if (!floats || image.rank() != 4 || std::cmp_not_equal(image.dims()[from], channels)) {
    return Error(Reason::kBadSample, "a sample is no image of ", channels, " channels.");
  }
  Floats values(*ElementCount(image.dims()));
  ABSL_RETURN_IF_ERROR(
      floats->payload()->Read(0, {reinterpret_cast<char*>(values.data()), floats->byte_size()}));
  Ints dims;
  for (const int64_t axis : ChannelsMoved(from, to)) dims.push_back(image.dims()[axis]);
  const int64_t depth = dims[to];
  const int64_t area = to == 1 ? dims[2] * dims[3] : dims[1] * dims[2];
  Floats result(values.size());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t within = i % (depth * area);
    const int64_t place = from == 1 ? within % area : within / depth;
    const int64_t channel = map(from == 1 ? within / area : within % depth, values[i]);
    result[i - within + (to == 1 ? (channel * area) + place : (place * depth) + channel)] =
        values[i];
  }
  return *WithNumberType(Tensor::OfFloats(result, dims), type);
}

}  // namespace

Ints ChannelsMoved(int from, int to) {
  if (from == to) return {0, 1, 2, 3};
  return to == 1 ? Ints{0, 3, 1, 2} : Ints{0, 2, 3, 1};
}

onnx::TensorShapeProto WithChannelsMoved(const onnx::TensorShapeProto& shape, int from, int to) {
  if (shape.dim_size() != 4) return shape;
  onnx::TensorShapeProto moved;
  for (const int64_t axis : ChannelsMoved(from, to)) {
    *moved.add_dim() = shape.dim(static_cast<int>(axis));
  }
  return moved;
}

absl::StatusOr<Tensor> ImageForm::Normalized(const Tensor& pixels) const {
  return Rearranged(pixels, pixel_axis, normal_axis, mean.size(), normal_type,
                    [&](int64_t channel, float& value) {
                      channel = Counterpart(channel);
                      value = (value - mean[channel]) / deviation[channel];
                      return channel;
                    });
}

absl::StatusOr<Tensor> ImageForm::Pixels(const Tensor& normalized) const {
  uint64_t clipped = 0;
  const auto restore = [&](int64_t channel, float& value) {
    value = (value * deviation[channel]) + mean[channel];
    if (pixel_type == DataType::kUint8) {
      clipped += value > -1 && value < 256 ? 0 : 1;
      value = value > 0 ? std::min(std::round(value), 255.0F) : 0;
    }
    return Counterpart(channel);
  };
  ABSL_ASSIGN_OR_RETURN(Tensor pixels, Rearranged(normalized, normal_axis, pixel_axis, mean.size(),
                                                  pixel_type, restore));
  // Resizing overshoots now and then.
  if (clipped <= *ElementCount(pixels.dims()) / 10) return pixels;
  return Error(
      Reason::kBadSample,
      "with this mean and std, much of a sample lies outside the pixels' range of 0 to 255.\n"
      "Check that both are in units of pixels, as in mean=123.675.");
}

}  // namespace onnxmill
