// Conversions among float32, float16 and bfloat16.

#pragma once

#include <memory>
#include <span>

#include "engine/tensor/data_type.h"
#include "engine/tensor/payload.h"

namespace onnxmill {

class LossMeter;

// One of the three types, by the rules of ConvertToFloat16.
struct FloatFormat {
  DataType type;
  size_t bytes;
  float max;
  void (*store)(std::span<const float> values, char* out);
  void (*load)(const char* in, std::span<float> values);

  // Null for any other type.
  static const FloatFormat* Of(DataType type);

  // Fills `values` from a payload of this type, beginning at element `first`.
  absl::Status Read(const Payload& payload, uint64_t first, std::span<float> values) const;
  // Replaces each value with the nearest one of this type.
  void Round(std::span<float> values) const;
};

// The lowest finite value of one of the three types, and float32's for any other.
float LowestOf(DataType type);

// Reads values of one of the three types as another, or float64 as float32. `meter` gets what that
// loses.
PayloadPtr FloatCastPayload(PayloadPtr values, DataType from, DataType to,
                            std::shared_ptr<LossMeter> meter = nullptr);

}  // namespace onnxmill
