// Makes a float32 model compute in float16.
//
//   y = Relu(MatMul(x, w))  ->  y = Cast<float32>(Relu(MatMul(Cast<float16>(x), w: float16)))

#include "passes/precision/accuracy_limit.h"
#include "passes/precision/narrowing.h"

namespace onnxmill {
namespace {

absl::Status ToFloat16(Model& model, PassContext& context) {
  return Narrow(model, DataType::kFloat16, context.options().Bool("calibrate"), context);
}

}  // namespace

PassDescriptor ToFloat16Pass() {
  std::vector<OptionDescriptor> options = NarrowingOptions();
  options.push_back({.key = "calibrate",
                     .type = OptionType::kBool,
                     .summary =
                         "Run the model on the samples, and keep in float32 the nodes whose values "
                         "pass half of float16's range.",
                     .default_value = "false",
                     .runs_model = true});
  options.push_back(KeepHarmfulOption());
  return {
      .name = "to_float16",
      .summary = "Make a float32 model compute in float16, for GPUs and accelerators.",
      .details =
          "These stay float32, between Casts, and the report says why for each node: operators "
          "that have no float16 at the model's opset or in ONNX Runtime, and unknown ones; what "
          "decides a shape, an index, a key or a quantization grid; sizes and counts that were "
          "cast to float, and integers on their way through floats and back; positions on their "
          "way into Sin and "
          "Cos; and the arithmetic around an epsilon or another constant that float16 cannot hold, "
          "a tiny divisor, and a scaler whose mean is 20 times its spread. "
          "A mask's constant becomes -65504. Functions are inlined. If the "
          "verification meets an overflow, the job runs again with calibrate.",
      .options = WithLimitOptions(std::move(options)),
      .reads_weights = true,
      .is_lossy = true,
      .run = ToFloat16,
  };
}

}  // namespace onnxmill
