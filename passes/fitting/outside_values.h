// The int64 values that a model's inputs may take past int32.

#pragma once

#include <vector>

#include "engine/analysis/analysis.h"
#include "engine/ir/model.h"

namespace onnxmill {

// Those are the inputs among `wide_inputs`, the integers that are cast from an input's floats, and
// the products, sums and totals of what comes from any input. It leaves out masks, and
// inputs that index a table. It also leaves out a value of which only the low 32 bits matter,
// since all that follows from it is a place in a tensor.
std::vector<const Value*> FindUnboundedValues(const Model& model, const Analysis& analysis,
                                              const ValueSet& wide_inputs);

}  // namespace onnxmill
