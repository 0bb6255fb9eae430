#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "engine/ir/tensor.h"
#include "engine/ir/value.h"
#include "onnx/onnx_pb.h"

namespace onnxmill {

class Graph;

// Whether `domain` is one of the two spellings of ONNX's own.
inline bool IsDefaultDomain(std::string_view domain) {
  return domain.empty() || domain == "ai.onnx";
}

struct Attribute {
  // Each of its tensors and graphs is an empty message here, and an entry below: the singular field
  // first, then the repeated one.
  onnx::AttributeProto proto;
  std::vector<Tensor> tensors;
  std::vector<SparseTensor> sparse_tensors;
  std::vector<std::unique_ptr<Graph>> graphs;

  const std::string& name() const { return proto.name(); }
  // Whether it stands for an attribute of the function that it is in.
  bool is_reference() const { return !proto.ref_attr_name().empty(); }
};

// One operator in a graph. Its graph owns it, and keeps it readable after it was removed.
class Node {
 public:
  Node(Graph& graph, onnx::NodeProto header);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  Graph& graph() const { return *graph_; }
  bool is_removed() const { return removed_; }

  // All of the NodeProto but inputs, outputs and attributes.
  const onnx::NodeProto& header() const { return header_; }
  onnx::NodeProto& header() { return header_; }
  const std::string& name() const { return header_.name(); }
  const std::string& op_type() const { return header_.op_type(); }
  const std::string& domain() const { return header_.domain(); }
  // Whether it is this operator of the default domain.
  bool is(std::string_view op) const { return op_type() == op && IsDefaultDomain(domain()); }

  // As in "Gelu" and "com.microsoft.Gelu".
  std::string full_type() const {
    return IsDefaultDomain(domain()) ? op_type() : domain() + "." + op_type();
  }

  // For messages: its operator and name, or failing that its first output.
  std::string Describe() const;

  // An omitted input or output is null.
  std::span<Value* const> inputs() const { return inputs_; }
  std::span<Value* const> outputs() const { return outputs_; }
  Value* optional_input(size_t index) const {
    return index < inputs_.size() ? inputs_[index] : nullptr;
  }
  Value* optional_output(size_t index) const {
    return index < outputs_.size() ? outputs_[index] : nullptr;
  }
  // Of a node known to have one.
  Value* output() const { return outputs_.front(); }
  // These add omitted entries up to `index`. An output has no other definition.
  void set_input(size_t index, Value* value);
  void set_output(size_t index, Value* value);
  // These drop the entries from `count` on. The value_info of a dropped output goes too.
  void KeepInputs(size_t count);
  void KeepOutputs(size_t count);

  const std::vector<Attribute>& attributes() const { return attributes_; }
  std::vector<Attribute>& attributes() { return attributes_; }
  const Attribute* attribute(std::string_view name) const;
  int64_t Int(std::string_view name, int64_t otherwise) const;
  float Float(std::string_view name, float otherwise) const;
  std::string_view String(std::string_view name, std::string_view otherwise) const;
  // Empty if it is not there.
  std::vector<int64_t> Ints(std::string_view name) const;

  void SetInt(std::string_view name, int64_t value);
  void SetInts(std::string_view name, std::span<const int64_t> values);
  void SetFloat(std::string_view name, float value);
  void SetFloats(std::string_view name, std::span<const float> values);
  void SetString(std::string_view name, std::string_view value);
  void SetTensor(std::string_view name, Tensor tensor);
  void RemoveAttribute(std::string_view name);
  // Gives a Constant that has value_ints or the like a `value` in its place.
  void UseTensorAttribute();

  // The graphs in its attributes, not those nested deeper.
  std::vector<Graph*> subgraphs() const;

 private:
  friend class Graph;

  // An attribute without a value, in place of any that has this name.
  Attribute& ResetAttribute(std::string_view name, onnx::AttributeProto::AttributeType type);

  Graph* graph_;
  std::list<Node>::iterator position_;
  bool removed_ = false;
  onnx::NodeProto header_;
  absl::InlinedVector<Value*, 3> inputs_;
  // Where each input's Use is in that value's list, so that dropping one takes constant time.
  absl::InlinedVector<uint32_t, 4> use_slots_;
  absl::InlinedVector<Value*, 1> outputs_;
  std::vector<Attribute> attributes_;
};

// The nodes that existed when the range was made, less those removed since. So a loop over it may
// add and remove nodes freely.
class NodeRange {
 public:
  class Iterator {
   public:
    using difference_type = std::ptrdiff_t;
    using value_type = Node;

    explicit Iterator(std::span<Node* const> rest) : rest_(rest) { SkipRemoved(); }
    Node& operator*() const { return *rest_.front(); }
    Iterator& operator++() {
      rest_ = rest_.subspan(1);
      SkipRemoved();
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return rest_.empty(); }

   private:
    void SkipRemoved() {
      while (!rest_.empty() && rest_.front()->is_removed()) rest_ = rest_.subspan(1);
    }

    std::span<Node* const> rest_;
  };

  explicit NodeRange(std::vector<Node*> nodes) : nodes_(std::move(nodes)) {}

  Iterator begin() const { return Iterator(nodes_); }
  static std::default_sentinel_t end() { return {}; }

 private:
  std::vector<Node*> nodes_;
};

}  // namespace onnxmill
