// What a simplifying rule sees, and how it changes the node that it matched.

#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>

#include "passes/simplify/analysis.h"
#include "passes/simplify/editor.h"
#include "passes/simplify/pattern.h"

namespace onnxmill {

// A node that matched a rule's pattern. The rule changes that node and adds others before it; the
// nodes that it no longer reads are removed afterwards.
class Match {
 public:
  Match(Node& node, const Bindings& bindings, Analysis& analysis, Editor& editor)
      : node_(node), bindings_(bindings), analysis_(analysis), editor_(editor) {}

  Node& node() const { return node_; }
  Value* input(size_t index) const { return node_.optional_input(index); }
  int64_t opset() const { return node_.graph().opset(); }
  // What the pattern has named. Null if it has no such name.
  Value* operator[](std::string_view name) const;
  const Node& producer(std::string_view name) const { return *(*this)[name]->producer(); }
  // For what a pattern cannot say: the sound node in this graph that makes `value`, if `value` is
  // its one output and has one reader.
  const Node* PrivateProducer(const Value* value) const;

  Analysis& analysis() const { return analysis_; }
  Editor& editor() const { return editor_; }
  const Facts& facts(const Value* value) const { return analysis().Of(value); }
  const Facts& result() const { return facts(node_.output()); }
  // Whether the result is known to have the dims of `value`.
  bool KeepsDimsOf(const Value* value) const {
    return result().dims && result().dims == facts(value).dims;
  }

  // The first output is `value`, and no other is needed. Says whether that changed anything: an
  // output of the graph may still need an Identity.
  bool Forward(Value* value) const;
  // These give the node another operator, and so return true.
  bool Become(std::string_view op_type, std::initializer_list<Value*> inputs) const;
  bool BecomeCopyOf(const Node& other) const;
  // Adds a copy of `other`, which has one output, before the node. A rule that changes the dims of
  // its result has to infer it again.
  Node& AddCopyOf(const Node& other) const;

  Value* Constant(std::string_view role, Tensor content) const;
  Value* Constant(std::string_view role, std::span<const int64_t> values) const;
  // Sets the attribute `name`, or from opset `since` on the input at `index`.
  void SetList(std::string_view name, int64_t since, size_t index,
               std::span<const int64_t> values) const;

 private:
  Node& node_;
  const Bindings& bindings_;
  Analysis& analysis_;
  Editor& editor_;
};

}  // namespace onnxmill
