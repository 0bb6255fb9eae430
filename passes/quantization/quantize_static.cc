// Rounds weights and activations to 8 bits, on grids that are fixed from samples.
//
//   Relu(Conv(x, w, b))  ->  DQ(Q(Conv(DQ(Q(x)), DQ(w: int8), DQ(b: int32))))

#include <utility>

#include "passes/quantization/int8_pass.h"

namespace onnxmill {
namespace {

absl::Status QuantizeStatic(Model& model, PassContext& context) {
  const PassOptions& options = context.options();
  Form form = {.input = Form::Input::kStatic};
  if (options.String("method") == "minmax") form.range = RangeMethod::kMinMax;
  if (options.String("method") == "mse") form.range = RangeMethod::kLeastError;
  if (options.String("target") == "tensorrt") {
    form.format = Form::Format::kTensorRt;
    context.NoteForAnAccelerator();
  }
  return QuantizeLayers(model, form, context);
}

}  // namespace

PassDescriptor QuantizeStaticPass() {
  std::vector<OptionDescriptor> options = {
      {.key = "target",
       .type = OptionType::kString,
       .summary = "onnxruntime or tensorrt.",
       .default_value = "onnxruntime",
       .choices = {"onnxruntime", "tensorrt"}},
      {.key = "method",
       .type = OptionType::kString,
       .summary = "How an activation's range is chosen: percentile leaves out 1 value in 100,000 "
                  "at each end, minmax none, and mse what gives the least squared error.",
       .default_value = "percentile",
       .choices = {"percentile", "minmax", "mse"}}};
  return {
      .name = "quantize_static",
      .summary = "Compute layers in 8-bit integers, on grids that are fixed from samples.",
      .details =
          "It is the pass for convolutional networks, and needs samples and opset 13. It writes "
          "pairs of QuantizeLinear and DequantizeLinear where ONNX Runtime "
          "fuses them into integer kernels: around each Conv, before each Gemm and MatMul that has "
          "a constant weight, and around the sums, pools and "
          "moves that lead from a Conv to another layer. Activations are unsigned, weights are "
          "signed with a scale for each channel, and biases are int32, "
          "corrected for the weights' mean error. A Relu, or a Clip from 0, becomes part of the "
          "grid. The grids of the last Convs leave out no value. A layer stays float if it would "
          "add much noise for its share of the work, if its result goes into Log, Sin or Cos, or "
          "if it makes an output whose channels differ much in size; "
          "the report gives the reason for each node. Put simplify first, which takes "
          "BatchNormalization into the weights. "
          "For tensorrt, pairs are signed and symmetric, and stand only on the layers' inputs, on "
          "their float weights and on residual branches. That form has not been run on a GPU. "
          "Functions are inlined, and other nodes that apply a weight, such as Einsum, are first "
          "written as plain layers.",
      .options = WithInt8Options(std::move(options), /*has_samples_anyway=*/true),
      .reads_weights = true,
      .needs_samples = true,
      .is_lossy = true,
      .run = QuantizeStatic,
  };
}

}  // namespace onnxmill
