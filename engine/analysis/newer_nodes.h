#pragma once

#include "base/error.h"
#include "engine/analysis/constant_reader.h"
#include "engine/ir/model.h"

namespace onnxmill {

// Refuses a model of a newer opset than libonnx's if one of its nodes could be taken for an older
// one that means something else. An operator that is new is no such risk: it is just not known.
absl::Status CheckMeansTheSameAsBefore(const Model& model, ConstantReader& reader);

}  // namespace onnxmill
