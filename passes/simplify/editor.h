// The edits that simplifying rules are made of. None changes what a value holds, so what is known
// of a value stays true.

#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "passes/ir/model.h"
#include "passes/ir/operands.h"

namespace onnxmill {

// Whether initializers can be added to it. Elsewhere a constant is a node.
bool TakesInitializers(const Graph& graph);
bool CanBeInitializer(const Value& value);

// Whether `graph` can read a value that comes earlier in the model.
bool CanSee(const Graph& graph, const Value& value);

// What a node reads, itself and in its subgraphs.
std::vector<Value*> ReadBy(const Node& node);

class Editor {
 public:
  Editor(const Model& model, uint64_t max_growth);

  // Whether something other than a node refers to it by name: an output or an annotation.
  bool IsKept(const Value& value) const { return value.is_output() || pinned_.contains(&value); }
  // Takes null.
  bool IsNeeded(const Value* value) const {
    return value != nullptr && (!value->uses().empty() || IsKept(*value));
  }
  bool HasOneReader(const Value& value) const { return value.uses().size() == 1 && !IsKept(value); }

  // `other` holds the same, and comes earlier. A kept value takes the place of `other` instead,
  // which is not always possible.
  bool CanReplace(const Value& value, const Value& other) const;
  void Replace(Value& value, Value& other) const;

  // Takes `value` away from its producer, and defines it as a constant.
  static void MakeConstant(Value& value, Tensor content);

  // Removes those of `values` that are not needed, and in turn what only they needed. Returns how
  // many nodes and initializers that was.
  int64_t Release(std::vector<Value*> values) const;
  // Removes a node whose outputs are not needed, and releases what it read.
  void Remove(Node& node) const;

  // Whether the model may grow by `bytes`, which may be negative.
  bool CanGrow(int64_t bytes) const { return bytes <= 0 || growth_ + bytes <= max_growth_; }
  void Grow(int64_t bytes);

 private:
  ValueSet pinned_;
  uint64_t max_growth_;
  uint64_t growth_ = 0;
};

}  // namespace onnxmill
