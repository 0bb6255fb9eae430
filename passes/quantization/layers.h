// The layers of a model that integer kernels can compute.

#pragma once

#include <optional>
#include <vector>

#include "engine/analysis/analysis.h"
#include "engine/operators/traits.h"
#include "engine/rewrite/type_plan.h"
#include "engine/tensor/channel_matrix.h"
#include "engine/tensor/spill.h"

namespace onnxmill {

// A Conv, Gemm, MatMul or LSTM with a constant float32 weight.
struct Layer {
  const Node* node;
  WeightUse use;
  const Value* stored;  // Where its weight comes from, before any Transpose or Identity.
  Ints dims;            // Of the weight as the node reads it.
  ChannelMatrix weight;
  std::optional<ChannelMatrix> recurrence;  // An LSTM's second weight.
  Floats bias;                              // One for each output channel, or none.
  const Node* bias_add = nullptr;           // The Add that holds a MatMul's bias.
  bool is_transposed = false;               // Between `stored` and the node.

  const Value* input() const { return node->inputs().front(); }
  const Value* result() const {
    return (bias_add != nullptr ? bias_add : node)->optional_output(0);
  }
};

// What a form of quantization cannot take: the reason, or nothing.
using LayerObjection = std::string_view (*)(const Layer&);

// Each other node that applies weights goes into `kept`, with the reason. So do those that are
// there already, and are not returned.
absl::StatusOr<std::vector<Layer>> FindLayers(const Model& model, const Analysis& analysis,
                                              LayerObjection objection, KeptNodes& kept,
                                              Spill& spill);

// Null unless exactly one node reads it, in its own graph, and no graph returns it.
const Node* OnlyReaderOf(const Value* value);

}  // namespace onnxmill
