#pragma once

#include "absl/functional/function_ref.h"
#include "base/error.h"
#include "engine/ir/model.h"

namespace onnxmill {

// Where a tensor sits in the model.
struct TensorSite {
  // The initializer, or the output of the Constant, that it is the dense content of; or null.
  const Value* value = nullptr;
  // The sparse tensor that it is part of; or null.
  const SparseTensor* sparse = nullptr;
  // Whether both ONNX and ONNX Runtime look for external data in this place.
  bool takes_external_data = false;
};

// Fills in an empty TensorProto. An initializer's name is set afterwards.
using TensorEncoder =
    absl::FunctionRef<absl::Status(const Tensor&, const TensorSite&, onnx::TensorProto&)>;

// Fills in an empty ModelProto. Its nodes, declarations and initializers are in the model's order.
absl::Status ModelToProto(const Model& model, TensorEncoder encode, onnx::ModelProto& proto);

// The same for some nodes and initializers of the main graph, with the value_info of what those
// nodes make. The result has the model's functions, and no inputs, outputs or training graphs.
absl::Status PartToProto(const Model& model, std::span<const Node* const> nodes,
                         std::span<const Value* const> initializers, TensorEncoder encode,
                         onnx::ModelProto& proto);

}  // namespace onnxmill
