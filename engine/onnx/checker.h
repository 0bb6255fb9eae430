// ONNX's full check, at any model size. Operators that ONNX does not know are opaque, not faults.

#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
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

// What it takes to tell whose a fault is.
struct Findings {
  std::vector<Fault> faults;
  // If there are any: the version of each of the model's operators, by the kind of its faults.
  absl::flat_hash_map<std::string, int64_t> versions;
};
absl::StatusOr<Findings> Examine(const Model& model);

// A fault of `after` that `before` does not account for, or null. A change that repairs one fault
// may uncover others, but not in an operator that the change brought in.
const Fault* NewFault(const Findings& before, const Findings& after);

// The first fault's message, and how many others there are.
std::string Summarize(std::span<const Fault> faults);

}  // namespace onnxmill
