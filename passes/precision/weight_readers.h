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
  // Whether the values that go into one result are a row of the weight; otherwise a column. A
  // Conv's weight counts as a matrix with one row for each filter.
  bool reads_rows;
};

struct WeightReaders {
  std::vector<WeightReader> readers;
  // The Identities and Transposes on the way to them, each before those that read from it.
  std::vector<Node*> relays;
  bool has_other_readers = false;
};

// Of the right-hand side of MatMul and Gemm, the filters of Conv, and the table of Gather.
WeightReaders FindWeightReaders(const Value& weight, size_t rank);

}  // namespace onnxmill
