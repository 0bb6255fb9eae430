// The small constants that a narrower type would spoil, by what the graph does with them. Most
// constants only add to a sum or scale it, where a wrong last digit is lost among the rest.

#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/ir/model.h"
#include "engine/rewrite/type_plan.h"

namespace onnxmill {

enum class Delicacy : uint8_t {
  // An element is outside the type's normal range, and divides, or is an epsilon, or sets the unit
  // of an input or an output.
  kRange,
  // It is the mean of a scaler, far larger than the spread of the values around it.
  kOffset,
  // It goes into a comparison, a rounding, an exponent or an angle.
  kSharp,
};

struct DelicateConstant {
  const Value* value;
  Delicacy delicacy;
  // Its reader, and the nodes after that whose values are as delicate.
  std::vector<const Node*> nodes;
};

// Among the constants, but for the weights of layers, that `to` does not hold exactly. It is
// float16 for those of float32, or float32 for those of float64. A constant may be listed for
// several readers.
absl::StatusOr<std::vector<DelicateConstant>> FindDelicateConstants(const Model& model,
                                                                    DataType to);

// Has `change` keep the nodes that need such a constant's range or offset, and the arithmetic that
// brings them their values from an input.
absl::Status KeepAroundDelicateConstants(const Model& model, TypeChange& change);

}  // namespace onnxmill
