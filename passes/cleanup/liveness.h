// What keeps an input or an initializer in a model.

#pragma once

#include "passes/ir/model.h"
#include "passes/ir/operands.h"

namespace onnxmill {

// Whether the value that it annotates is computed or read.
inline bool IsLive(const Annotation& annotation) {
  return annotation.value->producer() != nullptr || annotation.value->is_used();
}

class Liveness {
 public:
  explicit Liveness(const Model& model) {
    for (const Graph* graph : model.AllGraphs()) {
      for (const Annotation& annotation : graph->annotations()) {
        if (IsLive(annotation)) {
          parameters_.insert(annotation.parameters.begin(), annotation.parameters.end());
        }
      }
    }
  }

  bool IsNeeded(const Value& value) const {
    return value.is_used() || value.is_shadowed() || value.is_trained() ||
           parameters_.contains(&value);
  }

 private:
  ValueSet parameters_;
};

}  // namespace onnxmill
