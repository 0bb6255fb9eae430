// Where pairs of QuantizeLinear and DequantizeLinear have to stand for ONNX Runtime to fuse them.
//
// A Conv needs a pair on its input and one on its result. A Gemm or a MatMul needs only the first,
// and gives floats. An operator between two layers computes in integers too, if it has a kernel for
// that, and gets its inputs as integers anyway.

#pragma once

#include <functional>
#include <span>
#include <vector>

#include "engine/tensor/histogram.h"
#include "passes/quantization/integer_layers.h"

namespace onnxmill {

// The value that a node's result is rounded as: its output, or that of a Relu or a Clip from 0 that
// alone reads it. The grid then does that node's work.
const Value* CodedResultOf(const Node& node);
// CodedResultOf, or all outputs of a Split.
std::vector<const Value*> CodedResultsOf(const Node& node);

// The value's only reader gives the same result for everything beyond this range.
Interval UsefulRangeOf(const Value& value);

// Whether a Conv makes it, or an operator that may pass a Conv's integers on.
bool ComesAsIntegers(const Value& value);

// Whether its result has the values of its first input, and so can share that grid.
bool SharesItsGrid(const Node& node);

// The inputs that have to be integers for the node to compute in integers.
std::span<Value* const> DataInputsOf(const Node& node);

// The operators besides `layers` that compute in integers, in order. `may_be_coded` is asked of
// each and its result.
std::vector<const Node*> IntegerOperators(
    const Model& model, IntegerLayers layers,
    const std::function<bool(const Node&, const Value&)>& may_be_coded);

}  // namespace onnxmill
