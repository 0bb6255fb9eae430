// What the analysis knows of single operators, beyond libonnx's inference.

#pragma once

#include <span>

#include "engine/analysis/analysis.h"

namespace onnxmill {

// A sound node, and what libonnx has inferred for its outputs.
struct OperatorFacts {
  const Node& node;
  const Analysis& analysis;
  std::span<Facts> outputs;

  const Facts& input(size_t index) const { return analysis.Of(node.optional_input(index)); }
  Facts& output() const { return outputs.front(); }
  DimAlgebra& algebra() const { return analysis.algebra(); }
};

// Works out the sizes that take arithmetic, and forgets those that runtimes may disagree with.
void RefineDims(const OperatorFacts& site);

// The same for ONNX Runtime's operators of language models. Their dims count as a record would.
void GuessRuntimeDims(const OperatorFacts& site);

// Works out the content of the first output, for the operators that models compute shapes with.
void FollowContent(const OperatorFacts& site);

// How the tables of such rules take it.
using Site = const OperatorFacts&;

}  // namespace onnxmill
