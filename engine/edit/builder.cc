#include "engine/edit/builder.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/functional/overload.h"
#include "absl/strings/ascii.h"

namespace onnxmill {
namespace {

void CopyOperator(const Node& from, Node& to) {
  to.header() = from.header();
  to.attributes().clear();
  for (const Attribute& attribute : from.attributes()) {
    to.attributes().push_back({.proto = attribute.proto, .tensors = attribute.tensors});
  }
  to.KeepInputs(0);
  for (Value* input : from.inputs()) to.set_input(to.inputs().size(), input);
}

// It looks at the nearest first: the readers of a node with many outputs tend to go in order.
bool HasNeededSibling(const Value& value, const Liveness& liveness) {
  const Node& node = *value.producer();
  const size_t index = value.output_index();
  for (size_t step = 1; step < node.outputs().size(); ++step) {
    if (liveness.IsNeeded(node.optional_output(index + step)) ||
        (step <= index && liveness.IsNeeded(node.outputs()[index - step]))) {
      return true;
    }
  }
  return false;
}

void ImportDomainOf(const Node& node) {
  const Graph& graph = node.graph();
  if (graph.opset(node.domain()) != 0) return;
  Model& model = graph.model();
  node.domain().empty() ? model.ImportDefaultDomain() : model.Import(node.domain());
  if (graph.function() == nullptr) return;
  onnx::OperatorSetIdProto& import = *graph.imports().Add();
  if (!node.domain().empty()) import.set_domain(node.domain());
  import.set_version(model.graph().opset(node.domain()));
}

}  // namespace

bool CanBeInitializer(const Value& value) {
  return value.graph().takes_initializers() &&
         (value.graph().parent() == nullptr || !value.is_output());
}

Builder Builder::After(Analysis& analysis, const Value& value, Node* top) {
  Graph& graph = value.graph();
  const Node* producer = value.producer();
  return {analysis, graph, producer != nullptr ? graph.node_after(*producer) : top, &value};
}

std::string Builder::NameFor(std::string_view role) const {
  return namesake_ != nullptr ? absl::StrCat(namesake_->name(), "_", role) : std::string(role);
}

Node& Builder::Insert(Node* next, Value& output, std::string_view op, Inputs inputs,
                      Attributes attributes) {
  Node& node = graph_.InsertNode(next, "", {}, {&output});
  added_.push_back(&node);
  Become(node, op, inputs, attributes);
  return node;
}

Value* Builder::Op(std::string_view op, Inputs inputs, Attributes attributes) {
  return NamedOp(NameFor(absl::AsciiStrToLower(op)), op, inputs, attributes);
}

Value* Builder::NamedOp(std::string_view name, std::string_view op, Inputs inputs,
                        Attributes attributes) {
  return Define(graph_.NewValue(name), op, inputs, attributes).output();
}

Node& Builder::Define(Value& output, std::string_view op, Inputs inputs, Attributes attributes) {
  Node& node = Insert(next_, output, op, inputs, attributes);
  analysis_.Extend(node);
  return node;
}

Node& Builder::Add(std::string_view op, std::span<Value* const> inputs, size_t outputs,
                   Attributes attributes) {
  const std::string name = NameFor(absl::AsciiStrToLower(op));
  Node& node = Insert(next_, graph_.NewValue(name), op, {}, attributes);
  for (Value* input : inputs) node.set_input(node.inputs().size(), input);
  while (node.outputs().size() < outputs) {
    node.set_output(node.outputs().size(), &graph_.NewValue(name));
  }
  analysis_.Extend(node);
  return node;
}

Value* Builder::Constant(std::string_view role, Tensor content) {
  ++constants_added_;
  return &graph_.AddConstant(NameFor(role), std::move(content));
}

Value* Builder::Constant(std::string_view role, std::span<const int64_t> values) {
  return Constant(role, Tensor::IntList(values));
}

void Builder::Become(Node& node, std::string_view op, Inputs inputs, Attributes attributes) {
  const size_t dot = op.rfind('.');
  node.header().set_op_type(op.substr(dot + 1));
  node.header().clear_domain();
  if (dot != std::string_view::npos) node.header().set_domain(op.substr(0, dot));
  ImportDomainOf(node);

  node.KeepInputs(0);
  node.KeepOutputs(1);
  for (size_t index = 0; Value* input : inputs) {
    if (input != nullptr) node.set_input(index, input);
    ++index;
  }
  // A value may be a view of an attribute that the node has now.
  const std::vector<Attribute> old = std::exchange(node.attributes(), {});
  for (const auto& [name, value] : attributes) {
    std::visit(absl::Overload{[&](int64_t it) { node.SetInt(name, it); },
                              [&](float it) { node.SetFloat(name, it); },
                              [&](DataType it) { node.SetInt(name, static_cast<int64_t>(it)); },
                              [&](std::string_view it) { node.SetString(name, it); },
                              [&](std::span<const int64_t> it) { node.SetInts(name, it); }},
               value);
  }
}

bool Builder::CanReplace(const Value& value, const Value& other) const {
  return !liveness().IsPinned(value) ||
         (value.producer() != nullptr && other.producer() != nullptr &&
          &other.graph() == &value.graph() && !liveness().IsPinned(other));
}

void Builder::Replace(Value& value, Value& other) const {
  if (!liveness().IsPinned(value)) return value.MoveUsesTo(other);
  other.MoveUsesTo(value);
  other.DropValueInfo();
  value.producer()->set_output(value.output_index(), nullptr);
  other.producer()->set_output(other.output_index(), &value);
}

void Builder::MakeConstant(Value& value, Tensor content) const {
  Graph& graph = value.graph();
  Node& producer = *value.producer();
  producer.set_output(value.output_index(), nullptr);
  if (CanBeInitializer(value)) {
    value.DropValueInfo();
    graph.SetInitializer(value, std::move(content));
  } else {
    graph.InsertNode(&producer, "Constant", {}, {&value}).SetTensor("value", std::move(content));
  }
  analysis_.Forget(value);
}

void Builder::Erase(Node& node) {
  if (&node == next_) next_ = graph_.node_after(node);
  node.graph().RemoveNode(node);
}

int64_t Builder::Release(std::vector<Value*> values) {
  int64_t removed = 0;
  const Node* staying = nullptr;  // So that a node with many outputs is not searched for each.
  while (!values.empty()) {
    Value* value = values.back();
    values.pop_back();
    if (value == nullptr || liveness().IsNeeded(value)) continue;
    if (Node* node = value->producer()) {
      staying = node == staying || HasNeededSibling(*value, liveness()) ? node : nullptr;
      if (staying != nullptr) continue;
      std::ranges::copy(ReadBy(*node), std::back_inserter(values));
      Erase(*node);
      ++removed;
    } else if (value->is_initializer() && !value->is_overridable() &&
               // A subgraph's signature stays, even where IR 3 put an initializer into it.
               (!value->is_input() || value->graph().parent() == nullptr)) {
      value->DropValueInfo();
      value->graph().RemoveInitializer(*value);
      ++removed;
    }
  }
  return removed;
}

void Builder::Remove(Node& node) {
  std::vector<Value*> read = ReadBy(node);
  Erase(node);
  Release(std::move(read));
}

bool NodeBuilder::Become(std::string_view op, Inputs inputs, Attributes attributes) {
  Builder::Become(node_, op, inputs, attributes);
  return true;
}

bool NodeBuilder::BecomeCopyOf(const Node& other) {
  CopyOperator(other, node_);
  node_.KeepOutputs(1);
  return true;
}

Node& NodeBuilder::AddCopyOf(const Node& other) { return AddCopyOf(other, other.inputs()); }

Node& NodeBuilder::AddCopyOf(const Node& other, std::span<Value* const> inputs) {
  Node& copy = graph().InsertNode(&node_, "", {}, {});
  CopyOperator(other, copy);
  for (size_t i = 0; i < inputs.size(); ++i) copy.set_input(i, inputs[i]);
  for (const Value* output : other.outputs()) {
    copy.set_output(copy.outputs().size(),
                    output != nullptr ? &graph().NewValue(output->name()) : nullptr);
  }
  analysis().Extend(copy);
  return copy;
}

bool NodeBuilder::Forward(Value* value) {
  if (!CanReplace(*node_.output(), *value)) {
    return (!node_.is("Identity") || input(0) != value) && Become("Identity", {value});
  }
  Replace(*node_.output(), *value);
  Remove(node_);
  return true;
}

std::vector<Node*> NodeBuilder::ForwardAll(std::span<Value* const> values) {
  // All pass through an Identity at first, since one value may be given twice.
  std::vector<Node*> links;
  for (size_t i = 0; i < node_.outputs().size(); ++i) {
    Value* output = node_.outputs()[i];
    if (output == nullptr) continue;
    node_.set_output(i, nullptr);
    links.push_back(&graph().InsertNode(&node_, "Identity", {values[i]}, {output}));
  }
  Remove(node_);
  for (Node* link : links) {
    if (!CanReplace(*link->output(), *link->inputs()[0])) continue;
    Replace(*link->output(), *link->inputs()[0]);
    Remove(*link);
  }
  return links;
}

Node& NodeBuilder::Then(std::string_view role, std::string_view op, Inputs more,
                        Attributes attributes) {
  Value& output = *node_.output();
  Value& between = graph().NewValue(NameFor(absl::AsciiStrToLower(role)));
  node_.set_output(0, &between);
  analysis().Extend(node_);
  Node& added = Insert(graph().node_after(node_), output, op, {&between}, attributes);
  for (Value* value : more) added.set_input(added.inputs().size(), value);
  return added;
}

Value* NodeBuilder::Reduce(std::string_view op, Value* value, const Ints& axes, bool keeps_dims) {
  const bool takes_input = opset() >= (op == "ReduceSum" ? 13 : 18);
  if (keeps_dims) {
    return takes_input ? Op(op, {value, Constant("axes", axes)})
                       : Op(op, {value}, {{"axes", axes}});
  }
  return takes_input ? Op(op, {value, Constant("axes", axes)}, {{"keepdims", 0}})
                     : Op(op, {value}, {{"axes", axes}, {"keepdims", 0}});
}

Value* NodeBuilder::OnAxes(std::string_view op, Value* value, const Ints& axes) {
  return opset() >= 13 ? Op(op, {value, Constant("axes", axes)})
                       : Op(op, {value}, {{"axes", axes}});
}

absl::StatusOr<Value*> NodeBuilder::Scalar(std::string_view role, float value) {
  // The operators that ask keep their input's type.
  const std::optional<DataType> type = facts(input(0)).type ? facts(input(0)).type : result().type;
  if (!type) return Error(Reason::kCannotConvert, "the type of its input is not known");
  if (const std::optional<Tensor> scalar = Tensor::Scalar(*type, value)) {
    return Constant(role, *scalar);
  }
  return Error(Reason::kCannotConvert, "there is no rule for ", InfoOf(*type).name);
}

void NodeBuilder::SetList(std::string_view name, int64_t since, size_t index,
                          std::span<const int64_t> values) {
  if (opset() < since) return node_.SetInts(name, values);
  node_.set_input(index, Constant(name, values));
}

}  // namespace onnxmill
