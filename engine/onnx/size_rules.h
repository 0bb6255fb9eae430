#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "onnx/defs/shape_inference.h"

namespace onnxmill {

// Why a node that ONNX has just inferred would fail on its input sizes, or run on them to no sense.
// ONNX's inference takes these operators' constants on trust.
std::optional<std::string> SizeObjection(std::string_view op_type, onnx::InferenceContext& node);

}  // namespace onnxmill
