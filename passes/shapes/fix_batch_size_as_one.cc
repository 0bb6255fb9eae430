// Gives the size 1 to the first dimension of each input, where that is dynamic.

#include "base/text.h"
#include "passes/shapes/shape_fixer.h"

namespace onnxmill {
namespace {

absl::Status FixBatchSizeAsOne(Model& model, PassContext& context) {
  ShapeFixer fixer(model, context);
  bool found = false;
  for (Declaration& input : model.graph().declarations(Role::kInput)) {
    const onnx::TensorShapeProto& shape = input.proto.type().tensor_type().shape();
    if (input.value->is_initializer() || shape.dim().empty() || FixedSize(shape.dim(0))) continue;
    context.Warn(absl::StrCat("the input ", Quote(input.value->name()),
                              " had a dynamic batch size, which is now fixed at 1."));
    ABSL_RETURN_IF_ERROR(fixer.FixDimension(
        *input.proto.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim(0), 1));
    found = true;
  }
  return found ? fixer.Finish() : absl::OkStatus();
}

}  // namespace

PassDescriptor FixBatchSizeAsOnePass() {
  return {
      .name = "fix_batch_size_as_one",
      .summary = "Fix the first dimension of each input at 1, where it is dynamic.",
      .details = "It warns of each input that it changes, and otherwise works as fix_shapes does.",
      .run = FixBatchSizeAsOne,
  };
}

}  // namespace onnxmill
