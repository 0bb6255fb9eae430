#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "engine/ir/model.h"
#include "engine/runtime/session.h"

namespace onnxmill {

// The values for one run, by name.
using Feeds = std::vector<NamedTensor>;

// An input of a model.
struct ModelInput {
  std::string name;
  DataType type;
  std::optional<onnx::TensorShapeProto> shape;  // Empty if not even the rank is known.
  bool has_default = false;
  // The length of the shortest table that it is looked up in.
  std::optional<int64_t> table_rows;
};

// Fails on an input that takes no tensor.
absl::StatusOr<std::vector<ModelInput>> InputsOf(const Model& model);

}  // namespace onnxmill
