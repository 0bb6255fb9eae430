// Single nodes, apart from their graph, for libonnx to infer and ONNX Runtime to evaluate.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/error.h"
#include "passes/ir/node.h"

namespace onnx {
class OpSchema;
}

namespace onnxmill {

class RuntimeSession;

// What is known of an input. Without a type, nothing is.
struct LoneInput {
  onnx::TypeProto type;
  std::optional<onnx::TensorProto> data;
};

// A copy of a standard operator whose inputs, outputs and attributes are those of its schema.
class LoneNode {
 public:
  // Empty for any other node, and for one that takes an attribute from a function's caller.
  static std::optional<LoneNode> Of(const Node& node);

  // The types of its outputs, or empty if the inputs do not suit it. Not for control flow.
  std::optional<std::vector<onnx::TypeProto>> Infer(std::span<const LoneInput> inputs) const;

 private:
  friend class Evaluator;

  LoneNode(const onnx::OpSchema& schema, int64_t opset) : schema_(&schema), opset_(opset) {}

  const onnx::OpSchema* schema_;
  int64_t opset_;
  onnx::NodeProto proto_;  // Its inputs and outputs are named by their places.
};

// One operator at one set of input types, loaded in ONNX Runtime. Threads may share it.
class Kernel {
 public:
  explicit Kernel(std::shared_ptr<const RuntimeSession> session) : session_(std::move(session)) {}

  // Omitted inputs and outputs are left out.
  absl::StatusOr<std::vector<Tensor>> Run(std::span<const Tensor> inputs) const;

 private:
  std::shared_ptr<const RuntimeSession> session_;
};

// Loading costs a hundred times what a small run does, so nodes that are alike share a kernel.
class Evaluator {
 public:
  // Only the element types of `inputs` matter.
  absl::StatusOr<Kernel> Load(const LoneNode& node, std::span<const Tensor> inputs);

 private:
  absl::flat_hash_map<std::string, absl::StatusOr<Kernel>> kernels_;
};

}  // namespace onnxmill
