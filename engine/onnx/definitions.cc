#include "engine/onnx/definitions.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "engine/ir/graph_reader.h"
#include "engine/onnx/call_onnx_api.h"
#include "engine/onnx/exceptions.h"
#include "engine/onnx/proto_walk.h"
#include "onnx/defs/schema.h"

namespace onnxmill {
namespace {

// The node without its values' names, and with the defaults of the attributes that it omits.
onnx::NodeProto CallOf(const Node& node, const onnx::OpSchema& schema) {
  onnx::NodeProto call;
  call.set_op_type(node.op_type());
  for (const Value* input : node.inputs()) call.add_input(input != nullptr ? "given" : "");
  for (const Value* output : node.outputs()) call.add_output(output != nullptr ? "given" : "");
  for (const Attribute& attribute : node.attributes()) *call.add_attribute() = attribute.proto;
  for (const auto& [name, known] : schema.attributes()) {
    if (node.attribute(name) == nullptr && known.default_value.has_type()) {
      *call.add_attribute() = known.default_value;
    }
  }
  return call;
}

std::optional<onnx::FunctionProto> BodyOf(const onnx::NodeProto& call, const onnx::OpSchema& schema,
                                          int opset, const std::vector<onnx::TypeProto>& types) {
  std::optional<onnx::FunctionProto> body;
  const bool threw =
      ThrownBy([&] {
        if (schema.HasContextDependentFunction()) {
          const onnx::FunctionBodyBuildContextImpl context(call, types);
          if (!schema.BuildContextDependentFunction(context, body.emplace(), opset)) {
            body.reset();
          }
        } else if (const onnx::FunctionProto* fixed =
                       schema.HasFunction() ? schema.GetFunction(opset) : nullptr) {
          body = *fixed;
        }
      }).has_value();
  return threw ? std::nullopt : std::move(body);
}

void BindAttributes(const onnx::NodeProto& call, onnx::NodeProto& node) {
  for (onnx::AttributeProto& attribute : TakeField(node.mutable_attribute())) {
    const auto given =
        std::ranges::find(call.attribute(), attribute.ref_attr_name(), &onnx::AttributeProto::name);
    if (attribute.ref_attr_name().empty()) {
      *node.add_attribute() = std::move(attribute);
    } else if (given != call.attribute().end()) {
      (*node.add_attribute() = *given).set_name(attribute.name());
    }
  }
}

// Each name gets `prefix`, and the inputs that the call omits become empty.
onnx::GraphProto AsGraph(onnx::FunctionProto body, const onnx::NodeProto& call,
                         const std::string& prefix) {
  onnx::GraphProto graph;
  absl::flat_hash_set<std::string> omitted = {""};
  for (int i = 0; i < body.input_size(); ++i) {
    if (i >= call.input_size() || call.input(i).empty()) omitted.insert(body.input(i));
    if (i < call.input_size()) graph.add_input()->set_name(body.input(i));
  }
  for (int i = 0; i < std::min(body.output_size(), call.output_size()); ++i) {
    graph.add_output()->set_name(body.output(i));
  }
  graph.mutable_node()->Swap(body.mutable_node());
  ForEachGraph(graph, [&](onnx::GraphProto& inner) {
    for (auto* list : {inner.mutable_input(), inner.mutable_output()}) {
      for (onnx::ValueInfoProto& info : *list) info.set_name(prefix + info.name());
    }
    for (onnx::NodeProto& node : *inner.mutable_node()) {
      BindAttributes(call, node);
      for (auto* list : {node.mutable_input(), node.mutable_output()}) {
        for (std::string& name : *list) {
          name = omitted.contains(name) ? "" : absl::StrCat(prefix, name);
        }
      }
    }
  });
  return graph;
}

// libonnx writes its constants into the typed fields, of which each element takes the low bytes.
absl::StatusOr<Tensor> FromTypedFields(const onnx::TensorProto& proto, std::string_view /*owner*/) {
  const auto type = static_cast<DataType>(proto.data_type());
  const Ints dims(proto.dims().begin(), proto.dims().end());
  std::string bytes = proto.raw_data();
  const auto append = [&](const auto& field) {
    for (const auto& element : field) {
      bytes.append(reinterpret_cast<const char*>(&element),
                   std::min<size_t>(sizeof(element), RawSize(type, 1)));
    }
  };
  append(proto.float_data());
  append(proto.double_data());
  append(proto.int32_data());
  append(proto.int64_data());
  append(proto.uint64_data());
  if (bytes.size() != RawSize(type, ElementCount(dims).value_or(0))) {
    return Error(Reason::kCannotConvert,
                 "ONNX's definition of it has a constant that cannot be read");
  }
  return Tensor(type, dims, MemoryPayload(std::move(bytes)));
}

}  // namespace

std::optional<int64_t> FirstOpsetWithDefinition(const Node& node) {
  if (!IsDefaultDomain(node.domain())) return std::nullopt;
  for (int64_t opset = node.graph().opset(); opset <= KnownOnnxVersions().max_opset; ++opset) {
    const onnx::OpSchema* schema =
        onnx::OpSchemaRegistry::Schema(node.op_type(), static_cast<int>(opset));
    if (schema == nullptr) continue;
    const std::vector<int> versions = schema->HasFunction()
                                          ? schema->function_opset_versions()
                                          : schema->context_dependent_function_opset_versions();
    if (!versions.empty()) return std::ranges::min(versions);
  }
  return std::nullopt;
}

absl::StatusOr<std::unique_ptr<Graph>> DefinitionOf(
    Node& node, int64_t opset, const std::vector<onnx::TypeProto>& input_types) {
  const onnx::OpSchema* schema =
      IsDefaultDomain(node.domain())
          ? onnx::OpSchemaRegistry::Schema(node.op_type(), static_cast<int>(opset))
          : nullptr;
  const auto is_plain = [](const Attribute& it) {
    return it.tensors.empty() && it.sparse_tensors.empty() && it.graphs.empty() &&
           !it.is_reference();
  };
  if (schema == nullptr || !std::ranges::all_of(node.attributes(), is_plain)) return nullptr;
  const onnx::NodeProto call = CallOf(node, *schema);
  std::optional<onnx::FunctionProto> body =
      BodyOf(call, *schema, static_cast<int>(opset), input_types);
  if (!body || call.input_size() > body->input_size() || call.output_size() > body->output_size()) {
    return nullptr;
  }

  const Value* namesake = node.optional_output(0);
  const std::string prefix = (namesake != nullptr ? namesake->name() : node.op_type()) + "_";
  auto graph = std::make_unique<Graph>(node.graph().model(), &node, node.graph().function());
  ABSL_RETURN_IF_ERROR(
      GraphReader(*graph, nullptr, FromTypedFields).Read(AsGraph(*std::move(body), call, prefix)));
  return graph;
}

}  // namespace onnxmill
