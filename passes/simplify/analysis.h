// What holds for a model's values on every run: types, symbolic shapes, and the contents of small
// integer tensors, such as the result of Shape.

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "passes/ir/model.h"
#include "passes/simplify/dim.h"

namespace onnxmill {

// Neither a rank nor a content that is followed is longer.
inline constexpr int64_t kMaxDims = 64;

struct Facts {
  // Empty also for what is not a tensor.
  std::optional<DataType> type;
  std::optional<Dims> dims;
  // The elements of a small int64, int32 or bool tensor, whose dims are then all numbers.
  std::optional<Dims> content;

  std::optional<int64_t> rank() const {
    return dims ? std::optional(std::ssize(*dims)) : std::nullopt;
  }
  std::optional<std::vector<int64_t>> fixed_dims() const {
    return dims ? Numbers(*dims) : std::nullopt;
  }
  std::optional<std::vector<int64_t>> ints() const {
    return content ? Numbers(*content) : std::nullopt;
  }
};

// Starts from the main graph's inputs, where dimensions of one name are equal. Other declared sizes
// are often those of the sample that a model was traced with, so they are not believed.
class Analysis {
 public:
  DimAlgebra& algebra() { return algebra_; }

  // These are called in the order of the model: a graph before its nodes, and a node both before
  // and after its subgraphs.
  void Enter(const Graph& graph);
  void Infer(const Node& node);

  // Takes null. The result is valid until its producer is inferred again.
  const Facts& Of(const Value* value);

  // For a value that has become a constant, which says more than was inferred.
  void Forget(const Value& value) { facts_.erase(&value); }

  // Whether it is a standard operator that suits its schema and its inputs. Rules see no others.
  bool IsSound(const Node& node) const { return !unsound_.contains(&node); }
  // The nodes that suit their schema but not their inputs.
  const std::vector<const Node*>& rejected() const { return rejected_; }

 private:
  Facts Declared(const Value& value, bool with_sizes);
  // Empty if the node is not sound.
  std::optional<std::vector<Facts>> InferStandard(const Node& node);
  Facts FromProto(const onnx::TypeProto& type);

  DimAlgebra algebra_;
  absl::node_hash_map<const Value*, Facts> facts_;
  absl::flat_hash_set<const Node*> unsound_;
  std::vector<const Node*> rejected_;
  Facts nothing_;
};

// The tensor that `facts` describe in full, if they do.
std::optional<Tensor> KnownTensor(const Facts& facts);

}  // namespace onnxmill
