#pragma once

#include <string_view>

#include "absl/functional/function_ref.h"
#include "base/error.h"
#include "engine/ir/model.h"

namespace onnxmill {

// Finds the content of a tensor. `owner` is the value or attribute that it belongs to.
using TensorDecoder =
    absl::FunctionRef<absl::StatusOr<Tensor>(onnx::TensorProto proto, std::string_view owner)>;

// Accepts what passes can repair, such as dangling outputs and stale value_info, and sorts nodes
// that are out of order. Refuses what has no single meaning: a name with two different definitions,
// and cycles among nodes or functions.
absl::StatusOr<Model> ModelFromProto(onnx::ModelProto proto, TensorDecoder decode);

}  // namespace onnxmill
