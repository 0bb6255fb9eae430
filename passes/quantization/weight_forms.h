// The nodes that stand in for a weight that is stored as integers, while its layers stay float.

#pragma once

#include "engine/analysis/analysis.h"
#include "engine/tensor/quantizer.h"
#include "passes/quantization/plan.h"

namespace onnxmill {

struct PlannedWeight : Weight {
  Form form;
  QuantizeJob job;  // It has 8 bits where the readers take no fewer, whatever the form asks.
  bool is_per_channel = false;
};

// 0 where they would save nothing, and for float16, which is for GPUs.
uint64_t BytesThatByteScalesSave(const QuantizeJob& job);

// How the weight is cut into groups and laid out for `form`. It has layers.
PlannedWeight InForm(Weight weight, const Form& form);

// The oldest opset that has the nodes for `weight`.
int64_t OpsetNeededFor(const PlannedWeight& weight);

// Replaces the weight with `matrix`, in the form that its job's layout is for.
void StoreQuantized(const PlannedWeight& weight, const QuantizedMatrix& matrix, Analysis& analysis);

}  // namespace onnxmill
