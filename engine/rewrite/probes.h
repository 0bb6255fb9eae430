// Lets a caller see, and change, the values inside a running model, in subgraphs too.

#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "engine/analysis/analysis.h"
#include "engine/rewrite/edit_context.h"

namespace onnxmill {

// The tensors of these types that nodes compute, each after those that it depends on.
std::vector<Value*> Activations(const Model& model, const Analysis& analysis,
                                std::initializer_list<DataType> types);

struct ProbedValue {
  std::string name;
  std::string node;  // That makes it, as the option keep_node takes it.
  std::string op_type;
  std::string description;  // Of that node.
  DataType type;            // As the model had it.
  bool is_rounded;          // Not if it was only moved, or decides an index.
};

// A copy of a model, without functions, whose observer sees some values as float32. All its
// arithmetic is float32, so that no result depends on where it is cut. Its inputs keep their types.
struct ProbedModel {
  Model model;
  std::vector<ProbedValue> values;  // By id.
};

// With a probe on each activation of `types`, in the order of the graph.
absl::StatusOr<ProbedModel> WithProbes(const Model& model, std::initializer_list<DataType> types,
                                       Spill& spill);
// With a probe on each of `values`, which are distinct floats. The model has no functions.
absl::StatusOr<ProbedModel> WithProbes(const Model& model, std::span<const Value* const> values,
                                       Spill& spill);

}  // namespace onnxmill
