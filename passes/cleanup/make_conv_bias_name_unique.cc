// Gives each Conv a bias of its own, so that each can get its own quantization scale.
//
//   Conv(x, w1, b), Conv(y, w2, b)  ->  Conv(x, w1, b), Conv(y, w2, b_<output>)

#include "engine/operators/operands.h"
#include "passes/pass.h"

namespace onnxmill {
namespace {

absl::Status MakeConvBiasNameUnique(Model& model, PassContext& context) {
  ValueSet claimed;
  for (Node& conv : model.AllNodes("Conv")) {
    const Value* bias = conv.optional_input(2);
    const Value* output = conv.optional_output(0);
    if (bias == nullptr || output == nullptr || claimed.insert(bias).second) continue;

    if (const std::optional<Tensor> tensor = bias->constant()) {
      // The copy shares the payload: no bytes move until the model is written.
      const std::string name = absl::StrCat(bias->name(), "_", output->name());
      conv.set_input(2, &conv.graph().AddConstant(name, *tensor));
      context.Count("biases_copied");
    } else {
      context.Note(bias->is_overridable() ? "skipped_overridable" : "skipped_not_constant");
    }
  }
  context.WarnOfOverridable(context.counter("skipped_overridable"), "shared Conv input");
  return absl::OkStatus();
}

}  // namespace

PassDescriptor MakeConvBiasNameUniquePass() {
  return {
      .name = "make_conv_bias_name_unique",
      .summary = "Give each Conv a bias of its own, for a quantization scale of its own.",
      .details =
          "The first Conv keeps a shared bias b; each later one gets a copy, b_<its output>.",
      .run = MakeConvBiasNameUnique,
  };
}

}  // namespace onnxmill
