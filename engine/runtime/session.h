// The way into ONNX Runtime. It runs on the CPU, and prints nothing.

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "engine/ir/tensor.h"
#include "engine/runtime/weight_memory.h"

namespace onnxmill {

// An input or an output of any type, as the tensors in it: a sequence's in order, and a map's keys,
// then its values. An empty optional has none.
struct NamedValue {
  std::string name;
  std::vector<Tensor> parts;
};

// The values for one run, by name.
using Feeds = std::vector<NamedValue>;

// A float32 tensor as it passes through a Probe node.
struct Observed {
  size_t id;  // The node's attribute of that name.
  std::span<const int64_t> dims;
  std::span<float> values;  // Never empty. The observer may change them.
  size_t place = 0;         // Of the sample, among those of its run.
};
using Observer = std::function<void(const Observed&)>;

// Gets a function that runs a model and drops its outputs.
using Repeater = std::function<void(absl::FunctionRef<void()>)>;

struct SessionSettings {
  int threads = 1;
  int reading_threads = 1;  // For its weights.
  // As users run a model. Otherwise each node computes what its definition says.
  bool optimize = false;
  // It keeps the memory of one run for the next, as it does for users, however much that is.
  bool is_timed = false;
  // Whether its runs will take longer than loading it does.
  bool runs_often = false;
  // Keeps quantized pairs out of the integer kernels, which on AVX2 saturate on weights past 64.
  bool exact_sums = false;
  Observer observer;
  // Tensors that are read once, and fed to every run that has no other value for them.
  std::vector<NamedValue> fed_weights;
  // The contents of the initializers that the model marks as external.
  std::vector<NamedValue> initializers;
  // Holds both. It has to outlive the session, and to serve no other piece meanwhile.
  WeightMemory* memory = nullptr;
  // Whether they are in there already, from a session that was loaded alike.
  bool has_weights = false;
  // If set, the session lists what it runs, in a file whose path begins so, until TakeKernels.
  std::string profile_prefix;
};

// One loaded model. What ONNX Runtime refuses is a CANNOT_CONVERT error with its message.
class RuntimeSession {
 public:
  // `model` is a serialized ModelProto. It is not needed after the call.
  static absl::StatusOr<RuntimeSession> Load(std::string_view model, SessionSettings settings = {});

  RuntimeSession(RuntimeSession&&) noexcept;
  RuntimeSession& operator=(RuntimeSession&&) noexcept;
  ~RuntimeSession();

  // Reads the inputs into memory, and returns every output, in order. They may outlive the session.
  absl::StatusOr<std::vector<NamedValue>> Run(std::span<const NamedValue> inputs) const;

  // The operator of each node that has run, as the optimizer left them. Once, and with a profile.
  absl::StatusOr<std::vector<std::string>> TakeKernels() const;

  // Reads the inputs into memory once, for any number of runs.
  absl::Status Repeat(std::span<const NamedValue> inputs, const Repeater& repeater) const;

 private:
  struct State;

  explicit RuntimeSession(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// Does what the first session would otherwise pay for, so that forked processes need not each.
void StartRuntime();

bool RuntimeKnowsOpset(int64_t opset);

// A message of ONNX Runtime's on one line, without the places in its source code.
std::string WithoutSourcePlaces(std::string_view message);

}  // namespace onnxmill
