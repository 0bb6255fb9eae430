#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "engine/ir/model.h"
#include "engine/runtime/image_form.h"
#include "engine/runtime/session.h"
#include "onnxmill/v1/verification.pb.h"

namespace onnxmill {

// An input of a model.
struct ModelInput {
  std::string name;
  DataType type;                                // Of its tensors, or of a map's values.
  std::optional<onnx::TensorShapeProto> shape;  // Empty if not even the rank is known.
  bool has_default = false;
  // The length of the shortest table that it is looked up in.
  std::optional<int64_t> table_rows;
  bool is_sequence = false;
  // For a map: keys that the model knows, or else any.
  std::optional<Tensor> keys;
  // For an input of the original, when the converted model takes pixels in its place,
  std::optional<ImageForm> image;
  // or several samples at once.
  bool is_stacked = false;
  v1::Role role = v1::ROLE_UNSPECIFIED;
  // For a state: whether an output continues it.
  bool is_fed_back = false;

  // Whether a tensor of these dims has its rank and its fixed sizes.
  bool Takes(std::span<const int64_t> dims) const;

  // The same input on the other side of `form`.
  ModelInput AsPixels(const ImageForm& form) const;
  ModelInput AsNormalized(const ImageForm& form) const;
};

// Fails on an input that is neither a tensor, a sequence of tensors nor a map of numbers or
// strings.
absl::StatusOr<std::vector<ModelInput>> InputsOf(const Model& model);

}  // namespace onnxmill
