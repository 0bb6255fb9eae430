// ONNX Runtime as the judge of what a model computes.

#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/error.h"
#include "gtest/gtest.h"

namespace onnxmill {

struct RuntimeValue {
  int type = 0;
  std::vector<int64_t> shape;
  std::vector<double> values;
};

using RuntimeOutputs = std::map<std::string, RuntimeValue>;

// Runs a model without graph optimizations, and returns its tensor outputs. An input's values
// depend on its name and `seed` alone: floats are noise, integers 0 or 1, booleans true for odd
// seeds. A dynamic dimension is `dynamic_size`. Inputs that have a default keep it.
absl::StatusOr<RuntimeOutputs> RunInRuntime(const std::filesystem::path& model, unsigned seed = 1,
                                            int64_t dynamic_size = 2);

// Each value is within `tolerance`, absolute and relative.
::testing::AssertionResult SameOutputs(const RuntimeOutputs& actual, const RuntimeOutputs& expected,
                                       double tolerance);

}  // namespace onnxmill
