// A model's weights, and the layers that apply them.

#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "engine/ir/model.h"
#include "engine/operators/traits.h"

namespace onnxmill {

// A node, and the input at which it takes a weight.
using LayerId = std::pair<const Node*, size_t>;

// Either side of a MatMul, the right side of a Gemm, the filters of a Conv or a ConvTranspose, a
// matrix of a recurrent node, or the table of a Gather.
struct Layer {
  Node* node;
  size_t operand;
  WeightUse use;
  bool is_transposed;  // On the way from the weight to the node.
  // Whether the values that share a scale are a row of the stored weight; otherwise a column.
  bool reads_rows;
  // A weight of any rank counts as a matrix, whose rows are this many of its first axes.
  size_t row_axes;

  LayerId id() const { return {node, operand}; }
  bool is_table() const { return use == WeightUse::kTable; }
};

// A stored tensor of float32 or float16, or what a Cast or a DequantizeLinear makes of a constant.
struct Weight {
  Value* value;
  Tensor tensor;
  std::vector<Layer> layers;
  // The Identities and Transposes on the way to the layers, each before those that read from it.
  std::vector<Node*> relays;
  bool has_other_readers = false;

  bool is_dequantized() const {
    return value->producer() != nullptr && value->producer()->is("DequantizeLinear");
  }
};

// The floats that a Cast of 16 bits, or a DequantizeLinear of 8, gives for a constant. They are
// worked out as they are read.
std::optional<Tensor> RestoredTensor(const Value& value);

Weight WeightOf(Value& stored, Tensor tensor);
// The same for weights that have the same place in repeated blocks.
std::string PlaceOf(const Weight& weight);

std::vector<Weight> FindWeights(const Model& model);

}  // namespace onnxmill
