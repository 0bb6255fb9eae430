#include "engine/ir/to_proto.h"

#include <utility>

#include "engine/ir/attribute_slots.h"

namespace onnxmill {
namespace {

std::string_view NameOf(const Value* value) {
  return value != nullptr ? std::string_view(value->name()) : std::string_view();
}

void WriteDeclarations(const Graph& graph, Role role,
                       google::protobuf::RepeatedPtrField<onnx::ValueInfoProto>& list) {
  for (const Declaration& declaration : graph.declarations(role)) {
    onnx::ValueInfoProto& info = *list.Add();
    info = declaration.proto;
    info.set_name(declaration.value->name());
  }
}

class ProtoWriter {
 public:
  // `is_loaded` tells whether loaders visit this part of the model in search of external data.
  ProtoWriter(TensorEncoder encode, bool is_loaded) : encode_(encode), is_loaded_(is_loaded) {}

  absl::Status WriteGraph(const Graph& graph, onnx::GraphProto& proto) const {
    proto = graph.header();
    proto.mutable_node()->Reserve(static_cast<int>(graph.node_count()));
    for (const Value* value : graph.initializers()) {
      ABSL_RETURN_IF_ERROR(WriteInitializer(*value, proto));
    }
    for (const Node& node : graph.node_list()) {
      ABSL_RETURN_IF_ERROR(WriteNode(node, *proto.add_node()));
    }
    WriteDeclarations(graph, Role::kInput, *proto.mutable_input());
    WriteDeclarations(graph, Role::kOutput, *proto.mutable_output());
    WriteDeclarations(graph, Role::kValueInfo, *proto.mutable_value_info());
    for (const Annotation& annotation : graph.annotations()) {
      onnx::TensorAnnotation& entry = *proto.add_quantization_annotation();
      entry = annotation.proto;
      entry.set_tensor_name(annotation.value->name());
      for (int i = 0; const Value* parameter : annotation.parameters) {
        entry.mutable_quant_parameter_tensor_names(i++)->set_value(parameter->name());
      }
    }
    return absl::OkStatus();
  }

  absl::Status WritePart(std::span<const Node* const> nodes,
                         std::span<const Value* const> initializers,
                         onnx::GraphProto& proto) const {
    for (const Value* value : initializers) ABSL_RETURN_IF_ERROR(WriteInitializer(*value, proto));
    for (const Node* node : nodes) {
      ABSL_RETURN_IF_ERROR(WriteNode(*node, *proto.add_node()));
      for (const Value* output : node->outputs()) {
        const Declaration* info =
            output != nullptr ? output->declaration(Role::kValueInfo) : nullptr;
        if (info != nullptr) (*proto.add_value_info() = info->proto).set_name(output->name());
      }
    }
    return absl::OkStatus();
  }

  absl::Status WriteFunction(const Function& function, onnx::FunctionProto& proto) const {
    proto = function.header;
    const Graph& body = *function.body;
    for (const Value* input : body.inputs()) proto.add_input(input->name());
    for (const Value* output : body.outputs()) proto.add_output(output->name());
    for (const Node& node : body.node_list()) {
      ABSL_RETURN_IF_ERROR(WriteNode(node, *proto.add_node()));
    }
    WriteDeclarations(body, Role::kValueInfo, *proto.mutable_value_info());
    const ProtoWriter unloaded(encode_, false);
    for (const Attribute& attribute : function.defaults) {
      ABSL_RETURN_IF_ERROR(unloaded.WriteAttribute(attribute, {}, *proto.add_attribute_proto()));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status WriteInitializer(const Value& value, onnx::GraphProto& graph) const {
    if (const std::optional<Tensor>& tensor = value.initializer()) {
      const TensorSite site = {
          .value = &value,
          .takes_external_data = is_loaded_ && value.graph().function() == nullptr};
      onnx::TensorProto& proto = *graph.add_initializer();
      ABSL_RETURN_IF_ERROR(encode_(*tensor, site, proto));
      proto.set_name(value.name());
      return absl::OkStatus();
    }
    onnx::SparseTensorProto& proto = *graph.add_sparse_initializer();
    ABSL_RETURN_IF_ERROR(WriteSparse(*value.sparse_initializer(), proto));
    if (proto.has_values()) proto.mutable_values()->set_name(value.name());
    return absl::OkStatus();
  }

  absl::Status WriteSparse(const SparseTensor& sparse, onnx::SparseTensorProto& proto) const {
    proto = sparse.header;
    const TensorSite site = {.sparse = &sparse};
    if (sparse.values) ABSL_RETURN_IF_ERROR(encode_(*sparse.values, site, *proto.mutable_values()));
    if (sparse.indices) {
      ABSL_RETURN_IF_ERROR(encode_(*sparse.indices, site, *proto.mutable_indices()));
    }
    return absl::OkStatus();
  }

  absl::Status WriteNode(const Node& node, onnx::NodeProto& proto) const {
    proto = node.header();
    for (const Value* input : node.inputs()) proto.add_input(NameOf(input));
    for (const Value* output : node.outputs()) proto.add_output(NameOf(output));
    for (const Attribute& attribute : node.attributes()) {
      TensorSite site;
      if (node.is("Constant") && attribute.name() == "value") {
        site = {.value = node.optional_output(0), .takes_external_data = is_loaded_};
      }
      ABSL_RETURN_IF_ERROR(WriteAttribute(attribute, site, *proto.add_attribute()));
    }
    return absl::OkStatus();
  }

  absl::Status WriteAttribute(const Attribute& attribute, const TensorSite& site,
                              onnx::AttributeProto& proto) const {
    proto = attribute.proto;
    for (size_t i = 0; onnx::TensorProto* slot : TensorSlots(proto)) {
      ABSL_RETURN_IF_ERROR(encode_(attribute.tensors[i++], site, *slot));
    }
    for (size_t i = 0; onnx::SparseTensorProto* slot : SparseTensorSlots(proto)) {
      ABSL_RETURN_IF_ERROR(WriteSparse(attribute.sparse_tensors[i++], *slot));
    }
    for (size_t i = 0; onnx::GraphProto* slot : GraphSlots(proto)) {
      ABSL_RETURN_IF_ERROR(WriteGraph(*attribute.graphs[i++], *slot));
    }
    return absl::OkStatus();
  }

  TensorEncoder encode_;
  bool is_loaded_;
};

}  // namespace

absl::Status ModelToProto(const Model& model, TensorEncoder encode, onnx::ModelProto& proto) {
  proto = model.header();
  const ProtoWriter writer(encode, true);
  ABSL_RETURN_IF_ERROR(writer.WriteGraph(model.graph(), *proto.mutable_graph()));
  for (const auto& function : model.functions()) {
    ABSL_RETURN_IF_ERROR(writer.WriteFunction(*function, *proto.add_functions()));
  }
  const ProtoWriter unloaded(encode, false);
  for (const TrainingInfo& training : model.training()) {
    onnx::TrainingInfoProto& entry = *proto.add_training_info();
    entry = training.header;
    if (training.initialization) {
      ABSL_RETURN_IF_ERROR(
          unloaded.WriteGraph(*training.initialization, *entry.mutable_initialization()));
    }
    if (training.algorithm) {
      ABSL_RETURN_IF_ERROR(unloaded.WriteGraph(*training.algorithm, *entry.mutable_algorithm()));
    }
  }
  return absl::OkStatus();
}

absl::Status PartToProto(const Model& model, std::span<const Node* const> nodes,
                         std::span<const Value* const> initializers, TensorEncoder encode,
                         onnx::ModelProto& proto) {
  proto = model.header();
  *proto.mutable_graph() = model.graph().header();
  const ProtoWriter writer(encode, true);
  for (const auto& function : model.functions()) {
    ABSL_RETURN_IF_ERROR(writer.WriteFunction(*function, *proto.add_functions()));
  }
  return writer.WritePart(nodes, initializers, *proto.mutable_graph());
}

}  // namespace onnxmill
