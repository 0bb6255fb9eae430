#include "engine/ir/graph_reader.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <queue>

#include "base/text.h"
#include "engine/ir/attribute_slots.h"
#include "engine/ir/model.h"

namespace onnxmill {
namespace {

constexpr std::string_view kExportAgain = "\nThe model is not valid ONNX: export it again.";

std::string TakeName(onnx::ValueInfoProto& info) {
  std::string name = info.name();
  info.clear_name();
  return name;
}

absl::Status DefinedTwice(std::string_view name) {
  return Error(Reason::kInvalidModel, Quote(name),
               " is defined twice in one graph, so what reads it is ambiguous.", kExportAgain);
}

// Tensors whose data file is missing, as inspection allows, are given the benefit of the doubt.
absl::StatusOr<bool> HoldTheSame(const Tensor& a, const Tensor& b) {
  if (a.type() != b.type() || !std::ranges::equal(a.dims(), b.dims()) ||
      !std::ranges::equal(a.header().string_data(), b.header().string_data())) {
    return false;
  }
  if (!a.payload()->is_available() || !b.payload()->is_available()) return true;
  return AreEqual(*a.payload(), *b.payload());
}

}  // namespace

absl::Status GraphReader::DropSecondCopy(const Value& first, const std::optional<Tensor>& second) {
  const std::optional<Tensor> content = first.stored();
  if (!content || !second) return DefinedTwice(first.name());
  ABSL_ASSIGN_OR_RETURN(const bool is_same, HoldTheSame(*content, *second));
  if (!is_same) return DefinedTwice(first.name());
  graph_.model().flaws().push_back(
      absl::StrCat("the constant ", Quote(first.name()), " has a second, equal definition"));
  return absl::OkStatus();
}

absl::Status GraphReader::Read(onnx::GraphProto proto) {
  definitions_.reserve(proto.input_size() + proto.initializer_size() + proto.node_size());
  for (onnx::ValueInfoProto& info : TakeField(proto.mutable_input())) {
    std::string name = TakeName(info);
    // A function takes its inputs by their places, and so does a subgraph.
    if (const Value* first = Own(name);
        first != nullptr && outer_ == nullptr && graph_.function() == nullptr &&
        first->declaration(Role::kInput)->proto.type().SerializeAsString() ==
            info.type().SerializeAsString()) {
      graph_.model().flaws().push_back(
          absl::StrCat("the input ", Quote(name), " has a second, equal entry"));
      continue;
    }
    ABSL_ASSIGN_OR_RETURN(Value * value, Define(std::move(name), kNoNode));
    graph_.Declare(Role::kInput, *value, std::move(info));
  }
  ABSL_RETURN_IF_ERROR(ReadInitializers(proto));
  ABSL_RETURN_IF_ERROR(ReadNodes(TakeField(proto.mutable_node())));
  for (onnx::ValueInfoProto& info : TakeField(proto.mutable_output())) {
    ABSL_ASSIGN_OR_RETURN(Value * value, Require(TakeName(info)));
    graph_.Declare(Role::kOutput, *value, std::move(info));
  }
  for (onnx::ValueInfoProto& info : TakeField(proto.mutable_value_info())) {
    Value& value = Resolve(TakeName(info));
    graph_.Declare(Role::kValueInfo, value, std::move(info));
  }
  ReadAnnotations(proto);
  graph_.header_ = std::move(proto);
  return absl::OkStatus();
}

absl::Status GraphReader::ReadInitializers(onnx::GraphProto& proto) {
  for (onnx::TensorProto& tensor : TakeField(proto.mutable_initializer())) {
    if (tensor.name().empty()) {
      graph_.model().flaws().emplace_back("an initializer has no name, so nothing can read it");
      continue;
    }
    if (const Value* first = Own(tensor.name()); first != nullptr && first->is_initializer()) {
      ABSL_ASSIGN_OR_RETURN(const Tensor second, decode_(std::move(tensor), first->name()));
      ABSL_RETURN_IF_ERROR(DropSecondCopy(*first, second));
      continue;
    }
    ABSL_ASSIGN_OR_RETURN(Value * value, DefineInitializer(tensor.name()));
    tensor.clear_name();
    ABSL_ASSIGN_OR_RETURN(value->initializer_, decode_(std::move(tensor), value->name()));
  }
  for (onnx::SparseTensorProto& sparse : TakeField(proto.mutable_sparse_initializer())) {
    ABSL_ASSIGN_OR_RETURN(Value * value, DefineInitializer(sparse.values().name()));
    ABSL_ASSIGN_OR_RETURN(SparseTensor tensor, ReadSparse(std::move(sparse), value->name()));
    value->sparse_initializer_ = std::make_unique<SparseTensor>(std::move(tensor));
  }
  return absl::OkStatus();
}

absl::Status GraphReader::ReadNodes(google::protobuf::RepeatedPtrField<onnx::NodeProto> protos) {
  // All outputs come first: an unsorted graph reads a value before the node that makes it.
  std::vector<Node*> nodes;
  nodes.reserve(protos.size());
  std::vector<Node*> second_constants;
  for (onnx::NodeProto& proto : protos) {
    Node& node = graph_.AdoptNode(nullptr, std::move(proto));
    auto outputs = TakeField(node.header().mutable_output());
    for (std::string& name : outputs) {
      Value* output = nullptr;
      if (outputs.size() == 1 && node.is("Constant") && Own(name) != nullptr) {
        output = &graph_.AdoptValue(std::move(name));
        second_constants.push_back(&node);
      } else if (!name.empty()) {
        ABSL_ASSIGN_OR_RETURN(output, Define(std::move(name), static_cast<int>(nodes.size())));
      }
      node.set_output(node.outputs().size(), output);
    }
    nodes.push_back(&node);
  }
  TakeField(&protos);

  current_node_ = 0;
  for (Node* node : nodes) {
    for (const std::string& name : TakeField(node->header().mutable_input())) {
      Value* input = nullptr;
      if (!name.empty()) {
        ABSL_ASSIGN_OR_RETURN(input, Require(name));
      }
      node->set_input(node->inputs().size(), input);
    }
    node->attributes().reserve(node->header().attribute_size());
    for (onnx::AttributeProto& proto : TakeField(node->header().mutable_attribute())) {
      ABSL_ASSIGN_OR_RETURN(Attribute attribute, ReadAttribute(std::move(proto), node));
      node->attributes().push_back(std::move(attribute));
    }
    ++current_node_;
  }
  current_node_ = kAfterAllNodes;
  if (!is_sorted_) ABSL_RETURN_IF_ERROR(SortNodes(nodes));
  for (Node* constant : second_constants) {
    const Value& second = *constant->output();
    // A default may be overridden, and then the two would differ.
    const Value& first = *Own(second.name());
    ABSL_RETURN_IF_ERROR(
        DropSecondCopy(first, first.is_input() ? std::nullopt : second.constant()));
    graph_.RemoveNode(*constant);
  }
  return absl::OkStatus();
}

absl::StatusOr<Attribute> GraphReader::ReadAttribute(onnx::AttributeProto proto, Node* node) {
  Attribute attribute = {.proto = std::move(proto)};
  const Value* output = node != nullptr ? node->optional_output(0) : nullptr;
  const std::string& owner = output != nullptr ? output->name() : attribute.name();
  for (onnx::TensorProto* slot : TensorSlots(attribute.proto)) {
    ABSL_ASSIGN_OR_RETURN(Tensor tensor, decode_(TakeField(slot), owner));
    attribute.tensors.push_back(std::move(tensor));
  }
  for (onnx::SparseTensorProto* slot : SparseTensorSlots(attribute.proto)) {
    ABSL_ASSIGN_OR_RETURN(SparseTensor tensor, ReadSparse(TakeField(slot), owner));
    attribute.sparse_tensors.push_back(std::move(tensor));
  }
  for (onnx::GraphProto* slot : GraphSlots(attribute.proto)) {
    Graph& subgraph = *attribute.graphs.emplace_back(
        std::make_unique<Graph>(graph_.model(), node, graph_.function()));
    ABSL_RETURN_IF_ERROR(GraphReader(subgraph, this, decode_).Read(TakeField(slot)));
  }
  return attribute;
}

absl::StatusOr<SparseTensor> GraphReader::ReadSparse(onnx::SparseTensorProto proto,
                                                     std::string_view owner) {
  SparseTensor sparse;
  if (proto.has_values()) {
    ABSL_ASSIGN_OR_RETURN(sparse.values, decode_(TakeField(proto.mutable_values()), owner));
  }
  if (proto.has_indices()) {
    ABSL_ASSIGN_OR_RETURN(sparse.indices, decode_(TakeField(proto.mutable_indices()), owner));
  }
  sparse.header = std::move(proto);
  return sparse;
}

void GraphReader::ReadAnnotations(onnx::GraphProto& proto) {
  for (onnx::TensorAnnotation& entry : TakeField(proto.mutable_quantization_annotation())) {
    Annotation annotation = {.value = &Resolve(entry.tensor_name())};
    for (const onnx::StringStringEntryProto& parameter : entry.quant_parameter_tensor_names()) {
      annotation.parameters.push_back(&Resolve(parameter.value()));
    }
    annotation.proto = std::move(entry);
    graph_.annotations_.push_back(std::move(annotation));
  }
}

// Of the nodes that are ready, the earliest in the file goes next.
absl::Status GraphReader::SortNodes(const std::vector<Node*>& nodes) {
  std::vector<int> waiting_for(nodes.size());
  std::vector<std::vector<int>> readers(nodes.size());
  std::vector<std::vector<int>> producers(nodes.size());
  for (const auto& [producer, reader] : edges_) {
    readers[producer].push_back(reader);
    producers[reader].push_back(producer);
    ++waiting_for[reader];
  }
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int i = 0; std::cmp_less(i, nodes.size()); ++i) {
    if (waiting_for[i] == 0) ready.push(i);
  }
  while (!ready.empty()) {
    const int next = ready.top();
    ready.pop();
    graph_.MoveToEnd(*nodes[next]);
    for (const int reader : readers[next]) {
      if (--waiting_for[reader] == 0) ready.push(reader);
    }
  }

  const auto stuck = std::ranges::find_if(waiting_for, std::identity());
  if (stuck == waiting_for.end()) return absl::OkStatus();
  // That node may only be downstream of the cycle: walk back until one comes up again.
  size_t node = stuck - waiting_for.begin();
  for (std::vector<bool> seen(nodes.size()); !seen[node];) {
    seen[node] = true;
    node = *std::ranges::find_if(producers[node], [&](int i) { return waiting_for[i] > 0; });
  }
  return Error(Reason::kInvalidModel, nodes[node]->Describe(),
               " depends on its own output: the graph has a cycle.", kExportAgain);
}

absl::StatusOr<Value*> GraphReader::Define(std::string name, int node) {
  Value& value = graph_.AdoptValue(std::move(name));
  if (!definitions_.try_emplace(value.name(), Definition{&value, node}).second) {
    return DefinedTwice(value.name());
  }
  return &value;
}

Value* GraphReader::Own(std::string_view name) const {
  const auto found = definitions_.find(name);
  return found != definitions_.end() ? found->second.value : nullptr;
}

absl::StatusOr<Value*> GraphReader::DefineInitializer(const std::string& name) {
  Value* value = Own(name);
  if (value == nullptr || value->is_initializer()) {
    ABSL_ASSIGN_OR_RETURN(value, Define(name, kNoNode));
  }
  if (const Definition* outer = outer_ != nullptr ? outer_->Find(name).first : nullptr) {
    value->shadowed_ = outer->value->shadowed_ = true;
  }
  graph_.AppendInitializer(*value);
  return value;
}

std::pair<const GraphReader::Definition*, GraphReader*> GraphReader::Find(std::string_view name) {
  for (GraphReader* reader = this; reader != nullptr; reader = reader->outer_) {
    const auto found = reader->definitions_.find(name);
    if (found != reader->definitions_.end()) return {&found->second, reader};
  }
  return {};
}

Value& GraphReader::Resolve(std::string_view name) {
  if (const Definition* definition = Find(name).first) return *definition->value;
  if (const auto known = undefined_.find(name); known != undefined_.end()) return *known->second;
  Value& value = graph_.AdoptValue(std::string(name));
  undefined_[value.name()] = &value;
  return value;
}

absl::StatusOr<Value*> GraphReader::Require(std::string_view name) {
  const auto [definition, owner] = Find(name);
  if (definition == nullptr) return &Resolve(name);
  if (definition->node == kNoNode || owner->current_node_ == kAfterAllNodes) {
    return definition->value;
  }
  owner->edges_.emplace_back(definition->node, owner->current_node_);
  if (definition->node >= owner->current_node_) {
    owner->is_sorted_ = false;
    if (owner->outer_ != nullptr && owner->outer_->Find(name).first != nullptr) {
      return Error(Reason::kInvalidModel, "a subgraph reads ", Quote(name),
                   " and then defines it, hiding an outer value of that name.", kExportAgain);
    }
  }
  return definition->value;
}

void GraphReader::MarkTrained(std::string_view name) {
  if (const Definition* definition = Find(name).first) definition->value->trained_ = true;
}

}  // namespace onnxmill
