// Decides which nodes of a model change from one type of number to another.

#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "engine/analysis/analysis.h"

namespace onnxmill {

// Nodes that stay as they are, each with the first reason that was found.
using KeptNodes = absl::flat_hash_map<const Node*, std::string>;

struct TypeChange {
  DataType from;
  DataType to;
  KeptNodes kept;
  // The inputs and outputs of the main graph that stay as they are.
  ValueSet kept_interface;
  // The values that a clamped constant flows into.
  ValueSet masks;
  // Values that are made in the old type, whoever reads them.
  ValueSet pinned;

  // From float32 to 16 bits.
  bool is_narrowing() const { return from == DataType::kFloat; }
};

// Adds what the operators demand to what the caller wants kept. The model has no functions.
//
// Casts can join any two tensors, so each node is decided alone. Nothing casts a sequence or an
// optional, so all the nodes that share one are decided together. Cast and Constant are not
// decided here: they give whatever type their readers want.
class TypePlan {
 public:
  TypePlan(const Model& model, const Analysis& analysis, TypeChange change);

  const TypeChange& change() const { return change_; }
  // Whether narrowing is left with nothing to gain: no arithmetic, input or output would change.
  bool is_idle() const { return is_idle_; }
  bool Converts(const Node& node) const { return converted_.contains(&node); }

  // For values that had the old type: what a use wants, and what a value is made as. The inputs and
  // outputs of a subgraph go with its node.
  DataType Wanted(const Use& use) const;
  DataType WantedAsOutput(const Value& value, const Graph& graph) const;
  DataType Made(const Value& value) const;

 private:
  void Decide(const Node& node);
  std::string Objection(const Node& node, const Signature& signature);
  bool ChangesAValue(const Node& node) const;
  void KeepWhatSharesAContainer(const Model& model, const std::vector<Node*>& nodes);
  void KeepPlainMoves(const std::vector<Node*>& nodes);
  void KeepAllWithoutArithmetic(const Model& model);
  bool FollowsInputs(const Node& node) const;
  void FollowInputs(const Node& node);
  bool IsOld(const Value* value) const { return analysis_.Of(value).Holds(change_.from); }
  DataType NewIf(bool converts) const { return converts ? change_.to : change_.from; }

  const Analysis& analysis_;
  TypeChange change_;

  absl::flat_hash_set<const Node*> converted_;
  // What stays as it is on a node that converts.
  absl::flat_hash_set<std::pair<const Node*, size_t>> pinned_inputs_;
  ValueSet pinned_outputs_;
  bool is_idle_ = false;
};

}  // namespace onnxmill
