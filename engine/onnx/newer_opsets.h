// What onnx has stamped on models since the libonnx that we link, which ends at IR 13 and opset 27.
//
// IR 14 only adds two data types, which the reader refuses. Opsets 28 and 29 add operators,
// attributes and types. So a node that suits its older schema means the same, with few exceptions.
#pragma once

#include <cstdint>

#include "engine/ir/model.h"

namespace onnxmill {

// The last of which we know what they changed.
inline constexpr int64_t kNewestIrVersion = 14;
inline constexpr int64_t kNewestOpset = 29;

// Whether it is one of the exceptions, or of an opset past those.
bool HasNewerMeaning(const Node& node);

// The model's opset, or libonnx's last if the model means the same there. Runtimes lag behind onnx.
int64_t OpsetToRunAt(const Model& model);

// Stamps what libonnx knows in place of IR 14, and `opset` in place of any later one.
void StampAsOlder(onnx::ModelProto& model, int64_t opset);

}  // namespace onnxmill
