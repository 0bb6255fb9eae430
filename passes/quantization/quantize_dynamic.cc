// Rounds weights to 8 bits, and each activation as the model runs, on a grid of its own range.

#include "passes/quantization/int8_pass.h"

namespace onnxmill {

PassDescriptor QuantizeDynamicPass() {
  return {
      .name = "quantize_dynamic",
      .summary =
          "Compute MatMul, Gemm and LSTM in 8-bit integers, on grids that are found at run time.",
      .details =
          "It is the pass for transformers' encoders and recurrent networks, and needs opset 11 "
          "and no samples. A product becomes DynamicQuantizeLinear and MatMulInteger, which ONNX "
          "Runtime fuses "
          "into one kernel, and an LSTM becomes ONNX Runtime's DynamicQuantizeLSTM. Weights have a "
          "scale for each output channel. Embedding tables get 8 bits with a scale for each row, "
          "and one that a head shares reads that head's codes. "
          "A Conv stays float, since it would get slower: quantize_static takes those, before or "
          "after this pass. Decoders of language models lose too "
          "much this way: use quantize_weights for those. Functions are inlined.",
      .options = WithInt8Options({}, /*has_samples_anyway=*/false),
      .reads_weights = true,
      .is_lossy = true,
      .run =
          [](Model& model, PassContext& context) {
            return QuantizeLayers(model, {.input = Form::Input::kDynamic}, context);
          },
  };
}

}  // namespace onnxmill
