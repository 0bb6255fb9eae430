#include "passes/versions/ir_version.h"

#include <utility>

#include "engine/ir/opsets.h"
#include "passes/versions/versions.h"

namespace onnxmill {
namespace {

class NeedFinder {
 public:
  IrNeed Run(const Model& model) && {
    Use(model.header().configuration_size() > 0, 11, "device configurations");
    Use(!model.training().empty(), 7, "training information");
    for (const auto& function : model.functions()) {
      Use(true, 8, "local functions", "inline_functions");
      Use(!function->defaults.empty(), 9, "defaults for function attributes", "inline_functions");
      Use(!function->header.overload().empty(), 10, "overloaded functions", "inline_functions");
      Use(!function->body->declarations(Role::kValueInfo).empty(), 10, "value_info in functions",
          "inline_functions");
      Metadata(function->header);
    }
    for (const Graph* graph : model.EveryGraph()) Visit(*graph);
    model.ForEachTensor([&](const Tensor& tensor) {
      Element(static_cast<int>(tensor.type()));
      Metadata(tensor.header());
    });
    Use(true, IrVersionOfOpset(model.opset()), absl::StrCat("opset ", model.opset()),
        "convert_opset");
    return std::move(need_);
  }

 private:
  void Use(bool is_used, int64_t version, std::string_view feature, std::string_view remedy = "") {
    if (is_used && version > need_.version) {
      need_ = {version, std::string(feature), std::string(remedy)};
    }
  }

  void Metadata(const auto& message) {
    Use(message.metadata_props_size() > 0, 10, "metadata below the model's own",
        "strip_doc_strings(metadata=true)");
  }

  void Element(int64_t number) {
    const std::optional<DataType> type = ToDataType(number);
    if (type && InfoOf(*type).ir_version > need_.version) {
      Use(true, InfoOf(*type).ir_version, absl::StrCat("the data type ", InfoOf(*type).name));
    }
  }

  void Visit(const onnx::TypeProto& type) {
    Element(type.tensor_type().elem_type());
    Element(type.sparse_tensor_type().elem_type());
    Use(type.has_sparse_tensor_type(), 8, "sparse tensor types");
    Use(type.has_optional_type(), 8, "optional types");
    if (type.has_optional_type()) Visit(type.optional_type().elem_type());
    if (type.has_sequence_type()) Visit(type.sequence_type().elem_type());
    if (type.has_map_type()) Visit(type.map_type().value_type());
  }

  void Visit(const Graph& graph) {
    Metadata(graph.header());
    Use(!graph.annotations().empty(), 5, "quantization annotations");
    for (const Value* value : graph.initializers()) {
      Use(!value->is_input(), 4, "initializers that are not inputs",
          "include_initializer_to_graph_input");
      Use(value->sparse_initializer() != nullptr, 6, "sparse initializers");
    }
    for (const Role role : {Role::kInput, Role::kOutput, Role::kValueInfo}) {
      for (const Declaration& entry : graph.declarations(role)) {
        Visit(entry.proto.type());
        Metadata(entry.proto);
      }
    }
    for (const Node& node : graph.node_list()) {
      Metadata(node.header());
      Use(node.header().device_configurations_size() > 0, 11, "device configurations");
      if (node.is("Cast")) Element(node.Int("to", 0));
      for (const Attribute& attribute : node.attributes()) {
        Use(!attribute.sparse_tensors.empty(), 6, "sparse tensors");
        Use(attribute.proto.has_tp() || attribute.proto.type_protos_size() > 0, 8,
            "types as attributes");
      }
    }
  }

  IrNeed need_ = {3, "opset imports"};
};

}  // namespace

IrNeed NeededIrVersion(const Model& model) { return NeedFinder().Run(model); }

void RaiseIrVersion(Model& model, int64_t version, EditContext& context) {
  if (model.ir_version() >= version) return;
  if (model.header().opset_import().empty()) {  // Before IR 3, opset 1 went without saying.
    model.header().add_opset_import()->set_version(1);
  }
  if (model.ir_version() < 4 && version >= 4) {
    for (Graph* graph : model.AllGraphs()) {
      context.Count("inputs_removed",
                    graph->UndeclareIf(Role::kInput, [](const Declaration& input) {
                      return input.value->is_initializer();
                    }));
    }
  }
  model.header().set_ir_version(version);
  context.Count("ir_version_raised");
}

}  // namespace onnxmill
