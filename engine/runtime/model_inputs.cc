#include "engine/runtime/model_inputs.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "engine/ir/types.h"
#include "engine/operators/traits.h"

namespace onnxmill {
namespace {

std::optional<int64_t> ShortestTable(const Value& ids) {
  std::optional<int64_t> shortest;
  for (std::vector<const Value*> pending = {&ids}; !pending.empty();) {
    const Value& value = *pending.back();
    pending.pop_back();
    for (const Use& use : value.uses()) {
      const Node& node = *use.node;
      if (use.index == 0 && node.optional_output(0) != nullptr &&
          (Has(node, kCasts | kReshapes) || node.is("Identity"))) {
        pending.push_back(node.output());
      }
      if (use.index != 1 || !Has(node, kLooksUp) || node.optional_input(0) == nullptr) {
        continue;
      }
      const std::optional<Tensor> table = node.inputs().front()->constant();
      if (!table || table->rank() == 0 || node.Int("axis", 0) != 0) continue;
      shortest = std::min(shortest.value_or(table->dims().front()), table->dims().front());
    }
  }
  return shortest;
}

}  // namespace

absl::StatusOr<std::vector<ModelInput>> InputsOf(const Model& model) {
  std::vector<ModelInput> inputs;
  for (const Declaration& entry : model.graph().declarations(Role::kInput)) {
    const Value& value = *entry.value;
    if (value.is_initializer() && !value.is_overridable()) continue;
    const onnx::TypeProto& declared = entry.proto.type();
    const onnx::TypeProto::Tensor& tensor =
        (declared.has_optional_type() ? declared.optional_type().elem_type() : declared)
            .tensor_type();
    const std::optional<DataType> type = ToDataType(tensor.elem_type());
    if (!type) {
      return Error(Reason::kCannotConvert, "the input ", Quote(value.name()), " is a ",
                   Shorten(Printable(FormatType(declared)), 100), ", and only tensors can be fed.");
    }
    inputs.push_back({value.name(), *type,
                      tensor.has_shape() ? std::optional(tensor.shape()) : std::nullopt,
                      value.is_initializer(), ShortestTable(value)});
  }
  return inputs;
}

}  // namespace onnxmill
