// Makes a float32 model compute in bfloat16.
//
//   y = Relu(MatMul(x, w))  ->  y = Cast<float32>(Relu(MatMul(Cast<bfloat16>(x), w: bfloat16)))

#include "passes/precision/accuracy_limit.h"
#include "passes/precision/narrowing.h"

namespace onnxmill {
namespace {

absl::Status ToBfloat16(Model& model, PassContext& context) {
  return Narrow(model, DataType::kBfloat16, /*calibrate=*/false, context);
}

}  // namespace

PassDescriptor ToBfloat16Pass() {
  return {
      .name = "to_bfloat16",
      .summary = "Make a float32 model compute in bfloat16, which has its range and 8 bits.",
      .details =
          "As to_float16, but no constant is out of range. It needs opset 13; Conv and many others "
          "take bfloat16 only from opset 22, and stay float32 before that. ONNX Runtime has no "
          "bfloat16 arithmetic on the CPU, so --verify can only compare an emulation, and reports "
          "the model as not verified.",
      .options = WithLimitOptions(NarrowingOptions()),
      .reads_weights = true,
      .is_lossy = true,
      .run = ToBfloat16,
  };
}

}  // namespace onnxmill
