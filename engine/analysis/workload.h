// How large a model is, in the two figures that papers give.

#pragma once

#include <cstdint>
#include <optional>

#include "engine/analysis/analysis.h"

namespace onnxmill {

// How many values the weights have. Sizes, indices and quantization scales are no weights.
uint64_t CountParameters(const Model& model);

// Of a node that multiplies matrices. Empty if its sizes or its arithmetic are not known.
std::optional<uint64_t> MultiplyAddsOf(const Node& node, const Analysis& analysis);

struct Workload {
  uint64_t multiply_adds = 0;
  // Layers in a loop or a function, and those whose sizes or arithmetic are not known.
  uint64_t uncounted_layers = 0;
};

// For one run. Of an If, the costlier branch counts. A figure that overflows stays at its largest.
Workload MeasureWorkload(const Model& model, const Analysis& analysis);

}  // namespace onnxmill
