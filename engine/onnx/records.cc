#include "engine/onnx/records.h"

#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "engine/onnx/call_onnx_api.h"
#include "engine/onnx/proto_walk.h"
#include "engine/onnx/run_inference.h"
#include "engine/operators/operands.h"

namespace onnxmill {
namespace {

// libonnx would take a default for a constant, and infer shapes that hold only for the default.
void DropOverridableDefaults(const Graph& graph, onnx::GraphProto& proto) {
  absl::flat_hash_set<std::string_view> overridable;
  for (const Value* input : graph.inputs()) {
    if (input->is_overridable()) overridable.insert(input->name());
  }
  google::protobuf::erase_if(*proto.mutable_initializer(), [&](const onnx::TensorProto& tensor) {
    return overridable.contains(tensor.name());
  });
}

// In libonnx, a subgraph sees the types of outer constants but not their values.
absl::Status CopyCapturedOperands(Graph& graph, onnx::GraphProto& proto) {
  ValueSet copied;
  for (Node& node : graph.nodes()) {
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const Value* input = node.inputs()[i];
      if (input == nullptr || &input->graph() == &graph || !IsShapeOperand({&node, i})) continue;
      const std::optional<Tensor> tensor = input->constant();
      if (!tensor || tensor->is_big() || !copied.insert(input).second) continue;
      onnx::TensorProto& copy = *proto.add_initializer();
      ABSL_RETURN_IF_ERROR(tensor->WriteInline(copy));
      copy.set_name(input->name());
    }
  }
  return absl::OkStatus();
}

// Some exporters write -1 for "any size", which libonnx would do arithmetic on.
void ClearNegativeDims(onnx::GraphProto& graph) {
  for (auto* list : {graph.mutable_input(), graph.mutable_output(), graph.mutable_value_info()}) {
    for (onnx::ValueInfoProto& info : *list) {
      onnx::TensorShapeProto* shape =
          info.has_type() ? MutableShape(*info.mutable_type()) : nullptr;
      if (shape == nullptr) continue;
      for (auto& dim : *shape->mutable_dim()) {
        if (dim.dim_value() < 0) dim.clear_dim_value();
      }
    }
  }
}

void CollectTypes(const onnx::GraphProto& proto, const Graph& graph, Records& types) {
  // In this order, the last entry of a name is the one that libonnx updated.
  absl::flat_hash_map<std::string_view, const onnx::TypeProto*> by_name;
  for (const auto* list : {&proto.value_info(), &proto.input(), &proto.output()}) {
    for (const onnx::ValueInfoProto& info : *list) {
      if (IsComplete(info.type())) by_name[info.name()] = &info.type();
    }
  }
  for (const Value* value : graph.values()) {
    if (value->initializer() && !value->is_overridable()) {
      types.Set(*value, InfoFor(*value->initializer()).type());
    } else if (const auto found = by_name.find(value->name()); found != by_name.end()) {
      types.Set(*value, *found->second);
    }
  }
}

}  // namespace

absl::StatusOr<Records> InferRecords(const Model& model, const InferenceOptions& options) {
  const std::vector<Graph*> graphs = model.graph().WithSubgraphs();
  Records types;
  ABSL_RETURN_IF_ERROR(CallOnnxApi(model, [&](OnnxCopy& copy) -> absl::Status {
    std::vector<onnx::GraphProto*> protos;
    ForEachGraph(*copy.proto().mutable_graph(),
                 [&](onnx::GraphProto& graph) { protos.push_back(&graph); });
    DropOverridableDefaults(model.graph(), *protos.front());
    for (size_t i = 0; i < graphs.size(); ++i) {
      ClearNegativeDims(*protos[i]);
      if (i > 0) ABSL_RETURN_IF_ERROR(CopyCapturedOperands(*graphs[i], *protos[i]));
    }
    // Nothing has checked this model yet, and inference trusts a node to match its schema.
    RunInference(copy.proto(), options, Verification::kEachNode);
    for (size_t i = 0; i < graphs.size(); ++i) CollectTypes(*protos[i], *graphs[i], types);
    return absl::OkStatus();
  }));
  return types;
}

}  // namespace onnxmill
