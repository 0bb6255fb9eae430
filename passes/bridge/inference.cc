#include "passes/bridge/inference.h"

#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "passes/bridge/call_onnx_api.h"
#include "passes/bridge/proto_walk.h"
#include "passes/bridge/run_inference.h"

namespace onnxmill {
namespace {

using Infos = google::protobuf::RepeatedPtrField<onnx::ValueInfoProto>;

// libonnx would take a default for a constant, and record shapes that hold only for the default.
void DropOverridableDefaults(const Graph& graph, onnx::GraphProto& proto) {
  absl::flat_hash_set<std::string_view> overridable;
  for (const Value* input : graph.inputs()) {
    if (input->is_overridable()) overridable.insert(input->name());
  }
  google::protobuf::erase_if(*proto.mutable_initializer(), [&](const onnx::TensorProto& tensor) {
    return overridable.contains(tensor.name());
  });
}

// Some exporters write -1 for "any size", which libonnx would do arithmetic on.
void ClearNegativeDims(Infos& infos) {
  for (onnx::ValueInfoProto& info : infos) {
    if (!info.type().tensor_type().has_shape()) continue;
    for (auto& dim : *info.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim()) {
      if (dim.dim_value() < 0) dim.clear_dim_value();
    }
  }
}

// ONNX Runtime refuses a declaration that has a shape but no element type.
bool IsComplete(const onnx::TypeProto& type) {
  if (type.has_sequence_type()) return IsComplete(type.sequence_type().elem_type());
  if (type.has_optional_type()) return IsComplete(type.optional_type().elem_type());
  if (type.has_tensor_type()) return type.tensor_type().elem_type() != 0;
  return type.value_case() != onnx::TypeProto::VALUE_NOT_SET;
}

// `inferred` begins with the entries of the graph's list. Returns how many of those changed.
int64_t UpdateDeclarations(Graph& graph, Role role, const Infos& inferred) {
  int64_t changed = 0;
  auto info = inferred.begin();
  for (Declaration& declaration : graph.declarations(role)) {
    const onnx::TypeProto& type = (info++)->type();
    if (!IsComplete(type)) continue;
    if (type.SerializeAsString() == declaration.proto.type().SerializeAsString()) continue;
    *declaration.proto.mutable_type() = type;
    ++changed;
  }
  return changed;
}

int64_t CopyTypes(const onnx::GraphProto& proto, Graph& graph) {
  int64_t changed = UpdateDeclarations(graph, Role::kOutput, proto.output()) +
                    UpdateDeclarations(graph, Role::kValueInfo, proto.value_info());
  if (graph.parent() != nullptr) changed += UpdateDeclarations(graph, Role::kInput, proto.input());

  absl::flat_hash_map<std::string_view, const onnx::TypeProto*> added;
  for (auto i = static_cast<int>(graph.declarations(Role::kValueInfo).size());
       i < proto.value_info_size(); ++i) {
    added[proto.value_info(i).name()] = &proto.value_info(i).type();
  }
  for (const Node& node : graph.node_list()) {
    for (Value* output : node.outputs()) {
      const auto type = output != nullptr ? added.find(output->name()) : added.end();
      if (type == added.end() || output->is_output() || !IsComplete(*type->second)) continue;
      *graph.Declare(Role::kValueInfo, *output, {}).proto.mutable_type() = *type->second;
      ++changed;
    }
  }
  return changed;
}

}  // namespace

absl::StatusOr<int64_t> InferTypes(Model& model, const InferenceOptions& options) {
  int64_t changed = 0;
  ABSL_RETURN_IF_ERROR(CallOnnxApi(model, [&](OnnxCopy& copy) {
    onnx::GraphProto& main = *copy.proto().mutable_graph();
    DropOverridableDefaults(model.graph(), main);
    ForEachGraph(main, [](onnx::GraphProto& graph) {
      ClearNegativeDims(*graph.mutable_input());
      ClearNegativeDims(*graph.mutable_output());
      ClearNegativeDims(*graph.mutable_value_info());
    });
    // Nothing has checked this model yet, and inference trusts a node to match its schema.
    RunInference(copy.proto(), options, Verification::kEachNode);

    std::vector<Graph*> graphs;
    CollectGraphs(model.graph(), graphs);
    auto next = graphs.begin();
    ForEachGraph(main, [&](onnx::GraphProto& graph) { changed += CopyTypes(graph, **next++); });
    return absl::OkStatus();
  }));
  return changed;
}

}  // namespace onnxmill
