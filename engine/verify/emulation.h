// Runs a model in float32, with each activation rounded in some other way as it is made.
//
// ONNX Runtime's CPU provider computes most float16 in float32, and rounds only now and then. So it
// hides an overflow that a GPU would hit.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/ir/model.h"
#include "engine/runtime/session.h"
#include "engine/tensor/spill.h"

namespace onnxmill {

struct ProbedValue {
  std::string name;
  std::string node;  // That makes it, as the option keep_node takes it.
  std::string op_type;
  std::string description;  // Of that node.
  DataType type;            // As the model had it.
  bool is_rounded;          // Not if it was only moved, or decides an index.
};

struct ProbedModel {
  Model model;
  std::vector<ProbedValue> values;  // By id, in the order of the graph.
};

// A copy without functions that computes in float32, with a probe on each activation of `types`.
absl::StatusOr<ProbedModel> WithProbes(const Model& model, std::initializer_list<DataType> types,
                                       Spill& spill);

struct Overflow {
  float peak = 0;  // The largest magnitude that overflowed, or 0.
  // Whether that was more than a few masks of -65504 add up to.
  bool went_past_masks = false;
};

// Rounds to `type`, infinities included.
void RoundAsADeviceWould(std::span<float> values, DataType type, Overflow& overflow);

// Moves each value by a few units in the last place of its type, as another order of arithmetic
// would. Numbers of few digits stay, since arithmetic on those is exact.
void Dither(std::span<float> values, DataType type, uint32_t& random_state);

}  // namespace onnxmill
