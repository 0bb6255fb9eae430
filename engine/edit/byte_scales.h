// The nodes of a packed weight that has a byte for each scale. Runtimes fold them on loading.
//
//   MatMulNBits(x, Reshape(codes), Mul(Cast(bytes), steps), zeros)
//
// The Reshape is needed where nothing is folded: ONNX Runtime packs constant codes on loading, and
// computes wrongly with them if their scales are not constant too.

#pragma once

#include <cstdint>
#include <optional>

#include "engine/edit/builder.h"

namespace onnxmill {

// `bytes` has a row, and `steps` a float32, for each line of the weight.
Value* AddByteScales(Builder& builder, Tensor bytes, PayloadPtr steps);

// The scales that such a value holds, worked out as they are read. It takes null.
std::optional<Tensor> FoldedScales(const Value* scales);

// How many bytes more the model takes with all such scales folded.
uint64_t BytesAddedByFolding(const Model& model);

// Gives those weights constant scales and codes. Returns how many scales that was.
int64_t FoldByteScales(Model& model);

}  // namespace onnxmill
