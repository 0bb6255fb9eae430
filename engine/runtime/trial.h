#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/runtime/runner.h"
#include "engine/tensor/spill.h"

namespace onnxmill {

// A model's runs: for each set of inputs, its outputs.
struct Trial {
  std::vector<Feeds> inputs;
  std::vector<std::vector<RuntimeOutput>> outputs;
  std::map<std::string, int64_t> dims;  // Of made-up inputs.
};

// Runs the model on the user's samples. Without any, makes inputs up, and tries a few sizes until
// the model takes one; `on_retry` is called before each further one.
absl::StatusOr<Trial> RunTrial(
    const Runner& runner, std::span<const ModelInput> inputs, const TrialSettings& settings,
    Spill& spill, absl::FunctionRef<void()> on_retry = [] {});

}  // namespace onnxmill
