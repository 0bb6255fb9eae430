// Turns the defaults of inputs into constants.

#include <algorithm>

#include "passes/pass.h"
#include "passes/versions/versions.h"

namespace onnxmill {
namespace {

absl::Status RemoveInitializerFromInput(Model& model, PassContext& context) {
  Graph& graph = model.graph();
  if (std::ranges::none_of(graph.inputs(), &Value::is_initializer)) return absl::OkStatus();
  RaiseIrVersion(model, 4, context);
  context.Count("inputs_removed", graph.UndeclareIf(Role::kInput, [](const Declaration& input) {
    return input.value->is_initializer();
  }));
  return absl::OkStatus();
}

}  // namespace

PassDescriptor RemoveInitializerFromInputPass() {
  return {
      .name = "remove_initializer_from_input",
      .summary = "Stop listing initializers as inputs, which makes them constants.",
      .details = "An IR 3 model becomes IR 4, the first that allows it.",
      .ignores_operators = true,
      .run = RemoveInitializerFromInput,
  };
}

}  // namespace onnxmill
