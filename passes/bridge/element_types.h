#pragma once

#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/error.h"
#include "passes/bridge/signatures.h"

namespace onnxmill {

// Empty for a map, a sparse tensor and an incomplete type.
std::optional<Kind> KindOf(const onnx::TypeProto& type);
// For a type that has a Kind.
void SetElementType(onnx::TypeProto& type, DataType element);

// The Kind of each value in the main graph and its subgraphs. It goes on where ONNX's inference
// stops, at ONNX Runtime's operators and after unknown ones, by the variables of signatures.
class ElementTypes {
 public:
  static absl::StatusOr<ElementTypes> Find(const Model& model);

  // Takes null.
  std::optional<Kind> Of(const Value* value) const;
  bool Holds(const Value* value, DataType element) const;
  // False also for a value that is known to have no Kind, or no floating-point one.
  bool IsUnknown(const Value* value) const { return value != nullptr && !kinds_.contains(value); }

  void Set(const Value& value, Kind kind) { kinds_[&value] = kind; }

 private:
  void Bind(const Node& node, const Signature& signature);

  absl::flat_hash_map<const Value*, std::optional<Kind>> kinds_;
};

// The nodes of the main graph and its subgraphs, each after all that it depends on.
std::vector<Node*> NodesInOrder(const Model& model);

}  // namespace onnxmill
