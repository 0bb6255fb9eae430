#pragma once

#include "engine/onnx/records.h"
#include "onnx/onnx_pb.h"

namespace onnxmill {

enum class Verification : bool {
  kDone,      // The checker has passed the model.
  kEachNode,  // Each node is checked first, and a faulty one is an inference error like any other.
};

// Runs libonnx's inference on an OnnxCopy, in place, under GuardedSchemas. Throws as libonnx does.
// The copy's nodes may gain names, and its functions nodes.
void RunInference(onnx::ModelProto& model, const InferenceOptions& options,
                  Verification verification);

}  // namespace onnxmill
