// Lets a caller see, and change, the values inside a running model, in subgraphs too.

#pragma once

#include <initializer_list>
#include <span>
#include <vector>

#include "engine/analysis/analysis.h"
#include "engine/rewrite/edit_context.h"

namespace onnxmill {

// The tensors of these types that nodes compute, each after those that it depends on.
std::vector<Value*> Activations(const Model& model, const Analysis& analysis,
                                std::initializer_list<DataType> types);

// Puts a probe between each value and the node that made it, or else at the top of its graph. Its
// id is the value's index. By the time the model runs, each has to be float32.
void AddProbes(std::span<Value* const> values, Analysis& analysis);

// Makes a model with 16-bit activations compute in float32. Its inputs keep their types.
void WidenToRun(Model& model, Analysis& analysis, EditContext& context);

}  // namespace onnxmill
