// ONNX Runtime as the judge of what a model computes.

#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "gtest/gtest.h"

namespace onnxmill {

struct RuntimeValue {
  int type = 0;
  std::vector<int64_t> shape;
  std::vector<long double> values;  // Exact for every int64 and double.
  std::vector<std::string> strings;
};
// The parts of a sequence or a map are NAME[0], NAME[1] and so on, and NAME has their number as its
// shape.
using RuntimeOutputs = std::map<std::string, RuntimeValue>;

struct RuntimeSettings {
  unsigned seed = 1;
  int64_t dynamic_size = 2;
  // The least and the greatest value of integer inputs. Unsigned ones begin at 0.
  std::pair<int, int> integers = {0, 1};
  bool optimized = false;
};

// An input's values depend on its name and the settings alone: floats are noise, and booleans true
// for odd seeds. Inputs that have a default keep it.
absl::StatusOr<RuntimeOutputs> RunInRuntime(const std::filesystem::path& model,
                                            const RuntimeSettings& settings = {});

// Floats are within `tolerance`, absolute and relative. All else is equal.
::testing::AssertionResult SameOutputs(const RuntimeOutputs& actual, const RuntimeOutputs& expected,
                                       double tolerance);

}  // namespace onnxmill
