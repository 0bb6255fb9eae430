// The one way to add to a graph and to take away from it. A builder picks names, imports domains,
// and has the analysis infer what it adds.
//
// No edit changes what an existing value holds, so what is known of a value stays true.

#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "engine/analysis/analysis.h"

namespace onnxmill {

struct NamedAttribute {
  std::string_view name;
  std::variant<int64_t, float, DataType, std::string_view, std::span<const int64_t>> value;
};

// An operator of another domain than the default is written as in "com.microsoft.Gelu". A null
// input is omitted.
class Builder {
 public:
  using Inputs = std::initializer_list<Value*>;
  using Attributes = std::initializer_list<NamedAttribute>;

  // New nodes go before `next`, or at the end if that is null. The names of new values begin with
  // that of `namesake`, if there is one.
  Builder(Analysis& analysis, Graph& graph, Node* next, const Value* namesake = nullptr)
      : analysis_(analysis), graph_(graph), next_(next), namesake_(namesake) {}
  // Right after the node that makes `value`, or else at `top`, the first node of its graph.
  static Builder After(Analysis& analysis, const Value& value, Node* top);

  Analysis& analysis() const { return analysis_; }
  const Liveness& liveness() const { return analysis_.liveness(); }
  const Facts& facts(const Value* value) const { return analysis_.Of(value); }
  Graph& graph() const { return graph_; }

  // Adds a node with one output, which is named after the operator.
  Value* Op(std::string_view op, Inputs inputs, Attributes attributes = {});
  // The same, with a name of the caller's, or a suffix to it if that is taken.
  Value* NamedOp(std::string_view name, std::string_view op, Inputs inputs,
                 Attributes attributes = {});
  // The same, for an output that exists and has no definition.
  Node& Define(Value& output, std::string_view op, Inputs inputs, Attributes attributes = {});

  // For any number of inputs and outputs.
  Node& Add(std::string_view op, std::span<Value* const> inputs, size_t outputs,
            Attributes attributes = {});

  // `role` ends its name.
  Value* Constant(std::string_view role, Tensor content);
  Value* Constant(std::string_view role, std::span<const int64_t> values);

  // Gives `node` another operator. It keeps its name and its first output.
  void Become(Node& node, std::string_view op, Inputs inputs, Attributes attributes = {});

  // `other` holds the same, and comes earlier. A pinned value takes the place of `other` instead,
  // which is not always possible.
  bool CanReplace(const Value& value, const Value& other) const;
  void Replace(Value& value, Value& other) const;
  // Takes `value` away from its producer, and defines it as a constant.
  void MakeConstant(Value& value, Tensor content) const;

  // Removes those of `values` that are not needed, and in turn what only they needed. Returns how
  // many nodes and initializers that was.
  int64_t Release(std::vector<Value*> values);
  // Removes a node whose outputs are not needed, and releases what it read.
  void Remove(Node& node);

  // In order, with those that it has removed again.
  const std::vector<Node*>& added() const { return added_; }
  int64_t nodes_added() const { return std::ssize(added_); }
  int64_t constants_added() const { return constants_added_; }

 protected:
  std::string NameFor(std::string_view role) const;
  Node& Insert(Node* next, Value& output, std::string_view op, Inputs inputs,
               Attributes attributes);

 private:
  void Erase(Node& node);

  Analysis& analysis_;
  Graph& graph_;
  Node* next_;
  const Value* namesake_;
  std::vector<Node*> added_;
  int64_t constants_added_ = 0;
};

// A builder for rewriting one node. What it adds goes before that node, and is named after its
// first output. Whoever runs the rule releases what the node no longer reads.
class NodeBuilder : public Builder {
 public:
  NodeBuilder(Analysis& analysis, Node& node)
      : Builder(analysis, node.graph(), &node, node.optional_output(0)), node_(node) {}

  Node& node() const { return node_; }
  Value* input(size_t index) const { return node_.optional_input(index); }
  int64_t opset() const { return graph().opset(); }
  const Facts& result() const { return facts(node_.optional_output(0)); }
  ConstantReader& reader() const { return analysis().reader(); }

  using Builder::Become;
  // These give the node another operator, and return true for a rule to pass on.
  bool Become(std::string_view op, Inputs inputs, Attributes attributes = {});
  bool BecomeCopyOf(const Node& other);
  // Adds a copy of `other`, which has no subgraph. A rule that then changes the dims of its outputs
  // has to infer it again.
  Node& AddCopyOf(const Node& other);
  // The same, on other inputs.
  Node& AddCopyOf(const Node& other, std::span<Value* const> inputs);

  // The first output is `value`, and no other is needed. Says whether that changed anything: an
  // output of the graph may still need an Identity.
  bool Forward(Value* value);

  // Removes the node, whose outputs are `values`. Returns the Identities that it put between them,
  // most of which it has removed again.
  std::vector<Node*> ForwardAll(std::span<Value* const> values);

  // Adds a node after this one that takes over its first output. Its inputs are what this node now
  // makes in that place, under a name that ends in `role`, then `more`.
  Node& Then(std::string_view role, std::string_view op, Inputs more, Attributes attributes = {});

  // These add a Squeeze or an Unsqueeze, and a reduction, as this opset spells them.
  Value* OnAxis(std::string_view op, Value* value, int64_t axis) {
    return OnAxes(op, value, {axis});
  }
  Value* OnAxes(std::string_view op, Value* value, const Ints& axes);
  Value* Reduce(std::string_view op, Value* value, const Ints& axes, bool keeps_dims = true);

  // A constant of the first input's element type. The message of an error is a clause.
  absl::StatusOr<Value*> Scalar(std::string_view role, float value);

  // Sets the attribute `name`, or from opset `since` on the input at `index`.
  void SetList(std::string_view name, int64_t since, size_t index, std::span<const int64_t> values);

 private:
  Node& node_;
};

// Not every graph takes initializers, and not every runtime lets a subgraph return one.
bool CanBeInitializer(const Value& value);

}  // namespace onnxmill
