#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "engine/ir/tensor.h"
#include "onnx/onnx_pb.h"

namespace onnxmill {

class Graph;
class Node;
class Value;

// A node that reads a value. The node may be in a subgraph of the value's graph.
struct Use {
  Node* node;
  size_t index;
};

enum class Role : uint8_t { kInput, kOutput, kValueInfo };

// An entry in a graph's list of inputs, outputs or value_info.
struct Declaration {
  Role role;
  Graph* graph;
  Value* value;
  onnx::ValueInfoProto proto;  // Less its name, which is the value's.
  std::list<Declaration>::iterator position;
};

// Something that has a name in a graph: an input, an initializer, a node's output, or, in a faulty
// model, a name that nothing defines. Its graph owns it, and keeps it for as long as itself.
class Value {
 public:
  Value(Graph& graph, std::string name) : graph_(&graph), name_(std::move(name)) {}
  Value(const Value&) = delete;
  Value& operator=(const Value&) = delete;

  const std::string& name() const { return name_; }
  Graph& graph() const { return *graph_; }

  Node* producer() const { return producer_; }
  size_t output_index() const { return output_index_; }
  // In no particular order, and invalid after any edit.
  std::span<const Use> uses() const { return uses_; }
  // Makes every node that reads it read `other` instead.
  void MoveUsesTo(Value& other);
  // The same, for a value that `derive` makes from this one, with nodes that go on reading it.
  Value* Interpose(absl::FunctionRef<Value*()> derive);
  std::span<Declaration* const> declarations() const { return declarations_; }

  bool is_input() const { return declaration(Role::kInput) != nullptr; }
  // Of its own graph, or of a subgraph.
  bool is_output() const { return declaration(Role::kOutput) != nullptr; }
  // Whether something outside the model finds it by its name: a caller, or an operator such as
  // BeamSearch, for the inputs and outputs of its subgraphs.
  bool has_fixed_name() const;
  Declaration* declaration(Role role) const;
  void DropValueInfo();
  bool is_defined() const { return producer_ != nullptr || is_initializer() || is_input(); }
  // Whether a node reads it or a graph returns it.
  bool is_used() const { return !uses_.empty() || is_output(); }

  bool is_initializer() const { return initializer_ || sparse_initializer_; }
  const std::optional<Tensor>& initializer() const { return initializer_; }
  const SparseTensor* sparse_initializer() const { return sparse_initializer_.get(); }

  // Whether its initializer is only a default, which a caller or a training step may replace.
  bool is_overridable() const;
  bool is_trained() const { return trained_; }
  // Whether a subgraph's initializer and an outer value share this name. ONNX forbids that, and
  // what ONNX Runtime then reads depends on the rest of the model, so passes leave both alone.
  bool is_shadowed() const { return shadowed_; }

  // What it holds on every run, be it an initializer or the output of a Constant.
  std::optional<Tensor> constant() const;
  bool is_constant() const { return constant().has_value(); }
  // The same, or the dense initializer that is only its default.
  std::optional<Tensor> stored() const { return initializer_ ? initializer_ : constant(); }
  // The same, or the one number that a ConstantOfShape fills it with.
  std::optional<Tensor> stored_or_fill() const;

 private:
  friend class Graph;
  friend class GraphReader;
  friend class Model;
  friend class ModelCloner;
  friend class Node;

  Graph* graph_;
  std::string name_;
  Node* producer_ = nullptr;
  uint32_t output_index_ = 0;
  uint32_t initializer_slot_ = 0;
  bool shadowed_ = false;
  bool trained_ = false;
  absl::InlinedVector<Use, 1> uses_;
  absl::InlinedVector<Declaration*, 1> declarations_;
  std::optional<Tensor> initializer_;
  std::unique_ptr<SparseTensor> sparse_initializer_;
};

using ValueSet = absl::flat_hash_set<const Value*>;

}  // namespace onnxmill
