// The way into libonnx, which knows only whole ModelProtos and so nothing past 2 GiB.

#pragma once

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/error.h"
#include "engine/ir/model.h"

namespace onnxmill {

// A copy of a model for libonnx to read or edit. Its big tensors are placeholders: external data at
// the location "#id". Those whose values libonnx reads are there in full.
class OnnxCopy {
 public:
  onnx::ModelProto& proto() { return *proto_; }

  // Makes a model of proto(), or of what libonnx made of it, with the real tensors back in place.
  absl::StatusOr<Model> Restore(onnx::ModelProto proto) const;

 private:
  friend absl::Status CallOnnxApi(const Model&, absl::FunctionRef<absl::Status(OnnxCopy&)>);

  absl::Status Fill(const Model& model);

  google::protobuf::Arena arena_;
  onnx::ModelProto* proto_ = google::protobuf::Arena::Create<onnx::ModelProto>(&arena_);
  std::vector<Tensor> hidden_;  // By id.
};

// Runs `call` on a copy of `model`, without reading its big tensors. The model itself is never
// changed. An exception from `call` becomes a CANNOT_CONVERT error.
absl::Status CallOnnxApi(const Model& model, absl::FunctionRef<absl::Status(OnnxCopy&)> call);

// What libonnx knows.
struct OnnxVersions {
  int min_opset;
  int max_opset;
};

// Also loads the operator schemas, which the first call into libonnx would otherwise pay for.
OnnxVersions KnownOnnxVersions();

}  // namespace onnxmill
