#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/analysis/analysis.h"

namespace onnxmill {

// The equation of an Einsum, with a label for each axis. Those of an ellipsis are no letters.
struct Equation {
  std::vector<std::string> inputs;
  std::string output;
};

// Empty if it does not fit the inputs, if their ranks are not known where an ellipsis needs them,
// or if runtimes disagree on the order of an output that it leaves out.
std::optional<Equation> EquationOf(const Node& einsum, const Analysis& analysis);

}  // namespace onnxmill
