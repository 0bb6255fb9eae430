// The way into ONNX Runtime. It runs on the CPU, without graph optimizations, and prints nothing.

#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "engine/ir/tensor.h"

namespace onnxmill {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

// An output of any type, as the tensors in it: a sequence's in order, and a map's keys, then its
// values.
struct RuntimeOutput {
  std::string name;
  std::vector<Tensor> parts;
};

// Sees the float32 values that pass through a Probe node, with the node's attribute "id". It may
// change them.
using Probe = std::function<void(size_t id, std::span<float> values)>;

// One loaded model. What ONNX Runtime refuses is a CANNOT_CONVERT error with its message.
class RuntimeSession {
 public:
  // `model` is a serialized ModelProto without external data. It is not needed after the call.
  static absl::StatusOr<RuntimeSession> Load(std::string_view model, int threads = 1,
                                             Probe probe = {});

  RuntimeSession(RuntimeSession&&) noexcept;
  RuntimeSession& operator=(RuntimeSession&&) noexcept;
  ~RuntimeSession();

  // Reads the inputs into memory, and returns every output, in order. They may outlive the session.
  absl::StatusOr<std::vector<RuntimeOutput>> Run(std::span<const NamedTensor> inputs) const;

 private:
  struct State;

  explicit RuntimeSession(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace onnxmill
