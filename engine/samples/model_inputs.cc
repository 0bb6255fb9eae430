#include "engine/samples/model_inputs.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "engine/ir/types.h"
#include "engine/operators/traits.h"
#include "engine/samples/roles.h"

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

Tensor KeysFor(const Value& map, bool are_strings) {
  onnx::AttributeProto keys;
  for (const char* word : {"0", "1", "2"}) {
    keys.add_ints(keys.strings_size());
    keys.add_strings(word);
  }
  for (const Use& use : map.uses()) {
    const Attribute* known =
        use.node->attribute(are_strings ? "string_vocabulary" : "int64_vocabulary");
    if (known != nullptr) keys = known->proto;
  }
  if (!are_strings) return Tensor::IntList(keys.ints());
  onnx::TensorProto header = Tensor(DataType::kString, Ints{keys.strings_size()}, nullptr).header();
  *header.mutable_string_data() = keys.strings();
  return {std::move(header), MemoryPayload("")};
}

}  // namespace

bool ModelInput::Takes(std::span<const int64_t> dims) const {
  const auto fits = [](int64_t size, const DeclaredDim& dim) {
    return FixedSize(dim).value_or(size) == size;
  };
  return !shape || std::ranges::equal(dims, shape->dim(), fits);
}

ModelInput ModelInput::AsPixels(const ImageForm& form) const {
  ModelInput other = {name, form.pixel_type};
  if (shape) other.shape = WithChannelsMoved(*shape, form.normal_axis, form.pixel_axis);
  return other;
}

ModelInput ModelInput::AsNormalized(const ImageForm& form) const {
  ModelInput other = {name, form.normal_type};
  if (shape) other.shape = WithChannelsMoved(*shape, form.pixel_axis, form.normal_axis);
  return other;
}

absl::StatusOr<std::vector<ModelInput>> InputsOf(const Model& model) {
  std::vector<ModelInput> inputs;
  for (const Declaration& entry : model.graph().declarations(Role::kInput)) {
    const Value& value = *entry.value;
    if (value.is_initializer() && !value.is_overridable()) continue;
    const onnx::TypeProto& declared = entry.proto.type();
    const onnx::TypeProto& held =
        declared.has_optional_type() ? declared.optional_type().elem_type() : declared;
    const onnx::TypeProto& element =
        held.has_map_type() ? held.map_type().value_type()
                            : (held.has_sequence_type() ? held.sequence_type().elem_type() : held);
    const onnx::TypeProto::Tensor& tensor = element.tensor_type();
    const std::optional<DataType> type = ToDataType(tensor.elem_type());
    if (!type) {
      return Error(Reason::kCannotConvert, "the input ", Quote(value.name()), " is a ",
                   Shorten(Printable(FormatType(declared)), 100), ", which cannot be fed.");
    }
    inputs.push_back({value.name(), *type,
                      tensor.has_shape() ? std::optional(tensor.shape()) : std::nullopt,
                      value.is_initializer(), ShortestTable(value), held.has_sequence_type()});
    if (held.has_map_type()) {
      inputs.back().keys = KeysFor(value, held.map_type().key_type() == onnx::TensorProto::STRING);
    } else if (!held.has_sequence_type()) {
      inputs.back().role = RoleOf(inputs.back());
    }
  }
  if (std::ranges::count(inputs, v1::ROLE_STATE, &ModelInput::role) == 0) return inputs;
  for (const Value* output : model.graph().outputs()) {
    const OutputRole role = RoleOf(*output, inputs);
    if (role.role != v1::ROLE_STATE) continue;
    std::ranges::find(inputs, role.fed_to, &ModelInput::name)->is_fed_back = true;
  }
  return inputs;
}

}  // namespace onnxmill
