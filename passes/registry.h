#pragma once

#include <vector>

#include "passes/pass.h"

namespace onnxmill {

// Every pass, in the order that help and docs list them.
std::vector<PassDescriptor> AllPasses();

// The parts of simplify, without a `run` of their own.
std::vector<PassDescriptor> RuleSetPasses();

}  // namespace onnxmill
