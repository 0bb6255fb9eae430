// The layers whose input is rounded too, so that integer kernels compute them.

#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/analysis/analysis.h"
#include "engine/tensor/channel_matrix.h"
#include "engine/tensor/spill.h"
#include "passes/quantization/plan.h"

namespace onnxmill {

// A Conv, Gemm, MatMul or LSTM with a constant float32 weight, in one form. TensorRT takes a
// ConvTranspose too.
struct IntegerLayer : Layer {
  const Value* stored;   // Where its weight comes from, before any Transpose or Identity.
  Ints dims;             // Of the weight as the node reads it.
  ChannelMatrix weight;  // With the factors that the input is divided by, if it is smoothed.
  std::optional<ChannelMatrix> recurrence;  // An LSTM's second weight.
  Floats bias;                              // One for each output channel, or none.
  const Node* bias_add = nullptr;           // The Add that holds a MatMul's bias.
  Form form;

  // CalibrateLayers works out the rest.
  Floats scales;  // Of the weight's output channels.
  Floats recurrence_scales;
  RoundingEffect effect;
  std::optional<Grid> input_grid;  // In the static form.
  double noise = 0;  // The power that rounding adds to its result, as a share of the result's own.
  double weight_noise = 0;  // The part of it that comes from the weight.
  double work = 0;          // Its multiplications, on all samples.

  bool Has(const Form& other) const {
    return form.input == other.input && form.smooths == other.smooths;
  }
  const Value* input() const { return node->inputs().front(); }
  const Value* result() const {
    return (bias_add != nullptr ? bias_add : node)->optional_output(0);
  }
};

using IntegerLayers = std::span<const IntegerLayer* const>;

// The layers that can have `form`, and are not in `kept`, in the model's order. Each other node
// that applies float weights goes into `kept`, with the reason.
absl::StatusOr<std::vector<IntegerLayer>> FindIntegerLayers(const Model& model,
                                                            const Analysis& analysis,
                                                            std::span<const Weight> weights,
                                                            const Form& form, KeptNodes& kept,
                                                            Spill& spill);

// Null unless exactly one node reads it, in its own graph, and no graph returns it.
const Node* OnlyReaderOf(const Value* value);

}  // namespace onnxmill
