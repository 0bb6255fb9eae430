#include "tests/support/models.h"

#include <stdexcept>

#include "engine/ir/from_proto.h"
#include "tests/support/protos.h"
#include "tests/support/status.h"

namespace onnxmill {

Model ModelOf(std::string_view text) { return ModelOf(ParseModel(text)); }

Model ModelOf(onnx::ModelProto proto) {
  return Must(ModelFromProto(std::move(proto), [](onnx::TensorProto tensor, std::string_view) {
    std::string bytes;
    if (tensor.data_type() == onnx::TensorProto::FLOAT) {
      bytes = BytesOf(std::vector(tensor.float_data().begin(), tensor.float_data().end()));
    }
    if (tensor.data_type() == onnx::TensorProto::INT64) {
      bytes = BytesOf(std::vector(tensor.int64_data().begin(), tensor.int64_data().end()));
    }
    if (tensor.data_type() == onnx::TensorProto::BOOL) {
      bytes.assign(tensor.int32_data().begin(), tensor.int32_data().end());
    }
    if (tensor.has_raw_data()) bytes = std::exchange(*tensor.mutable_raw_data(), {});
    tensor.clear_raw_data();
    return Tensor(std::move(tensor), MemoryPayload(std::move(bytes)));
  }));
}

Value& ValueNamed(const Model& model, std::string_view name) {
  for (const Graph* graph : model.AllGraphs()) {
    for (Value* value : graph->values()) {
      if (value->name() == name) return *value;
    }
  }
  throw std::runtime_error(absl::StrCat("no value is named ", name));
}

}  // namespace onnxmill
