// Lets a caller see, and change, the values inside a running model, in subgraphs too.

#pragma once

#include <span>
#include <vector>

#include "passes/bridge/element_types.h"

namespace onnxmill {

// The tensors of `type` that nodes compute, each after those that it depends on.
std::vector<Value*> Activations(const Model& model, const ElementTypes& types, DataType type);

// Puts a probe between each value and the node that made it. Its id is the value's index. By the
// time the model runs, each has to be float32.
void AddProbes(std::span<Value* const> values, ElementTypes& types, size_t first_id = 0);

}  // namespace onnxmill
