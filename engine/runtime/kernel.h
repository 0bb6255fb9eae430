// Single nodes in ONNX Runtime.

#pragma once

#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "engine/ir/node.h"
#include "engine/runtime/session.h"

namespace onnxmill {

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
class KernelCache {
 public:
  // For a standard operator. Only the element types of `inputs` matter.
  absl::StatusOr<Kernel> Load(const Node& node, std::span<const Tensor> inputs);

 private:
  absl::flat_hash_map<std::string, absl::StatusOr<Kernel>> kernels_;
};

}  // namespace onnxmill
