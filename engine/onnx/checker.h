// ONNX's full check, at any model size. Operators that ONNX does not know are opaque, not faults.

#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "engine/ir/model.h"

namespace onnxmill {

struct Fault {
  // The rule that is broken, or the operator that breaks it. Free of the model's own names, so that
  // it stays the same through a pass that renames.
  std::string kind;
  // One printable line.
  std::string message;
};

// Empty for a valid model. It goes on after a fault where it can, so that one which a model always
// had does not hide one that a pass adds.
absl::StatusOr<std::vector<Fault>> FindFaults(const Model& model);

// A fault of `after` that `before` does not account for, or null. A change that repairs one fault
// may uncover others, so then there is none.
const Fault* NewFault(std::span<const Fault> before, std::span<const Fault> after);

// The first fault's message, and how many others there are.
std::string Summarize(std::span<const Fault> faults);

}  // namespace onnxmill
