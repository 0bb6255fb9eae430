#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/ir/node.h"
#include "engine/ir/value.h"
#include "onnx/onnx_pb.h"

namespace onnxmill {

class Model;
struct Function;

using OpsetImports = google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>;

// An entry of a graph's quantization_annotation, with values in place of its names.
struct Annotation {
  onnx::TensorAnnotation proto;
  Value* value;
  std::vector<Value*> parameters;  // One for each entry of quant_parameter_tensor_names.
};

// The main graph, a subgraph, a function's body or a training graph. Its nodes are always in
// topological order, counting what their subgraphs read.
class Graph {
 public:
  // `parent` holds a subgraph; `function` is the one that the graph is in, at any depth.
  Graph(Model& model, Node* parent, Function* function)
      : model_(&model), parent_(parent), function_(function) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  Model& model() const { return *model_; }
  Node* parent() const { return parent_; }
  Function* function() const { return function_; }
  bool is_function_body() const { return function_ != nullptr && parent_ == nullptr; }

  // The imports of its function, or else of its model.
  OpsetImports& imports() const;
  // The version of the default domain here, or 0 if it is not imported.
  int64_t opset() const;
  // The same, for any domain.
  int64_t opset(std::string_view domain) const;
  // Whether initializers can be added to it. Elsewhere a constant is a node.
  bool takes_initializers() const;
  // Whether it can read a value that comes earlier in the model.
  bool CanSee(const Value& value) const;
  // Itself and all the graphs inside it, each before its own subgraphs.
  std::vector<Graph*> WithSubgraphs();

  // The nodes of all those, each after all that it depends on.
  std::vector<Node*> NodesInOrder();

  // Its name, doc string, metadata and unknown fields.
  const onnx::GraphProto& header() const { return header_; }
  onnx::GraphProto& header() { return header_; }

  // A value that nothing defines yet, named `hint` if that is free in the whole model.
  Value& NewValue(std::string_view hint);

  // Those that are still defined, read or declared.
  std::vector<Value*> values() const;

  NodeRange nodes();
  const std::list<Node>& node_list() const { return nodes_; }
  size_t node_count() const { return nodes_.size(); }
  // Null for an empty graph, and after the last node.
  Node* first_node() { return nodes_.empty() ? nullptr : &nodes_.front(); }
  Node* node_after(const Node& node);

  // Adds an operator of the default domain before `next`, or at the end if that is null.
  Node& InsertNode(Node* next, std::string_view op_type, std::initializer_list<Value*> inputs,
                   std::initializer_list<Value*> outputs);

  // Its outputs, which nothing may read any more, become undefined.
  void RemoveNode(Node& node);

  // Takes over the nodes, values and initializers of `inner`, a subgraph of `next` without inputs,
  // and the value_info of what it defines. The nodes go before `next`. Names may then clash.
  void Absorb(Graph& inner, Node& next);

  const std::list<Declaration>& declarations(Role role) const {
    return declarations_[static_cast<size_t>(role)];
  }
  std::list<Declaration>& declarations(Role role) {
    return declarations_[static_cast<size_t>(role)];
  }
  std::vector<Value*> inputs() const { return Declared(Role::kInput); }
  std::vector<Value*> outputs() const { return Declared(Role::kOutput); }
  // Appends to one of the three lists.
  Declaration& Declare(Role role, Value& value, onnx::ValueInfoProto proto);
  // Makes it that of another value, in the same place of its list.
  static void Reassign(Declaration& declaration, Value& value);
  void Undeclare(Declaration& declaration);
  // Returns how many it removed.
  int64_t UndeclareIf(Role role, absl::FunctionRef<bool(const Declaration&)> should_go);

  // Dense and sparse ones, in order.
  std::vector<Value*> initializers() const;
  // Defines a value, or replaces its initializer. Not in a function's body, which has none.
  void SetInitializer(Value& value, Tensor content);
  // Also removes it from the inputs.
  void RemoveInitializer(Value& value);

  // An initializer where this graph can take one, and a Constant at its top elsewhere.
  Value& AddConstant(std::string_view hint, Tensor content);

  // Takes the definition away from `value`, an initializer or the output of a Constant, and gives
  // its place to a new value that holds `content`. The caller adds a node that makes `value`.
  Value& Displace(Value& value, std::string_view hint, Tensor content);

  const std::vector<Annotation>& annotations() const { return annotations_; }
  std::vector<Annotation>& annotations() { return annotations_; }

 private:
  friend class GraphReader;
  friend class Model;
  friend class ModelCloner;

  // Before it goes: what it reads or returns of outer values stops counting as a use.
  void Detach();
  void AppendWithSubgraphs(std::vector<Graph*>& graphs);
  Value& AdoptValue(std::string name);
  Node& AdoptNode(Node* next, onnx::NodeProto header);
  void AppendInitializer(Value& value);
  void MoveToEnd(Node& node) { nodes_.splice(nodes_.end(), nodes_, node.position_); }
  std::vector<Value*> Declared(Role role) const;

  Model* model_;
  Node* parent_;
  Function* function_;
  onnx::GraphProto header_;
  std::vector<std::unique_ptr<Value>> values_;
  std::list<Node> nodes_;
  std::list<Node> removed_nodes_;
  std::array<std::list<Declaration>, 3> declarations_;
  std::vector<Value*> initializers_;  // Null where one was removed.
  std::vector<Annotation> annotations_;
};

// The declaration of a value that holds `tensor`.
onnx::ValueInfoProto InfoFor(const Tensor& tensor);

}  // namespace onnxmill
