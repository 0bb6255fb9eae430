// The way into ONNX Runtime. It runs on the CPU, without graph optimizations, and prints nothing.

#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "passes/ir/tensor.h"

namespace onnxmill {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

// One loaded model. What ONNX Runtime refuses is a CANNOT_CONVERT error with its message.
class RuntimeSession {
 public:
  // `model` is a serialized ModelProto without external data. It is not needed after the call.
  static absl::StatusOr<RuntimeSession> Load(std::string_view model, int threads = 1);

  RuntimeSession(RuntimeSession&&) noexcept;
  RuntimeSession& operator=(RuntimeSession&&) noexcept;
  ~RuntimeSession();

  // Reads the inputs into memory, and returns every output, in order. Each has to be a tensor, and
  // may outlive the session.
  absl::StatusOr<std::vector<NamedTensor>> Run(std::span<const NamedTensor> inputs) const;

 private:
  struct State;

  explicit RuntimeSession(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace onnxmill
