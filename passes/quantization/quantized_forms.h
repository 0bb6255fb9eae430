// The nodes that stand in for a weight once it is quantized.

#pragma once

#include "engine/analysis/analysis.h"
#include "engine/tensor/quantizer.h"
#include "passes/quantization/weight_readers.h"

namespace onnxmill {

struct QuantizedWeight {
  Value* value;
  Tensor original;
  WeightReaders readers;
  QuantizeJob job;
  bool is_per_channel;
  int accuracy_level = 0;  // For MatMulNBits.
};

// Whether ONNX Runtime's MatMulNBits and GatherBlockQuantized can take the place of every reader,
// when groups of `block_size` run along the rows, or down the columns.
bool FitsMatMulNBits(const WeightReaders& readers, bool groups_along_rows, uint64_t line_length,
                     uint64_t block_size);

// The same weight in a clone of its model.
QuantizedWeight InClone(QuantizedWeight weight, const CloneMap& clone);

// The oldest opset that has the nodes for `weight`.
int64_t OpsetNeededFor(const QuantizedWeight& weight);

// Replaces the weight with `matrix`, in the form that its job's layout is for.
void StoreQuantized(const QuantizedWeight& weight, const QuantizedMatrix& matrix,
                    Analysis& analysis);

}  // namespace onnxmill
