// How the nodes of a model read a weight, as far as quantizing it is concerned.

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/ir/model.h"
#include "engine/operators/traits.h"

namespace onnxmill {

struct WeightReader {
  Node* node;
  WeightUse use;
  size_t input;
  // Whether the values that share a scale are a row of the weight; otherwise a column.
  bool reads_rows;
  // A weight of any rank counts as a matrix, whose rows are this many of its first axes.
  size_t row_axes;
};

struct WeightReaders {
  std::vector<WeightReader> readers;
  // The Identities and Transposes on the way to them, each before those that read from it.
  std::vector<Node*> relays;
  bool has_other_readers = false;
};

// Of either side of MatMul, the right side of Gemm, the filters of Conv and ConvTranspose, the
// matrices of a recurrent layer, and the table of Gather.
WeightReaders FindWeightReaders(const Value& weight, size_t rank);

}  // namespace onnxmill
