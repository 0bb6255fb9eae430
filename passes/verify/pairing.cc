#include "passes/verify/pairing.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "base/text.h"

namespace onnxmill {
namespace {

void TakeFixedSizes(const Port& converted, Port& original) {
  if (!original.shape) original.shape = converted.shape;
  if (!converted.shape || converted.shape->dim_size() != original.shape->dim_size()) return;
  for (int axis = 0; const auto& dim : converted.shape->dim()) {
    if (dim.dim_value() > 0) *original.shape->mutable_dim(axis) = dim;
    ++axis;
  }
}

}  // namespace

absl::StatusOr<Pairing> Pair(Model& original, const Model& converted,
                             const OriginalNames& renamed) {
  Graph& graph = original.graph();
  absl::flat_hash_map<std::string_view, Value*> by_name;
  for (Value* value : graph.values()) {
    if (value->is_defined()) by_name[value->name()] = value;
  }
  const auto counterpart = [&](const std::string& name) -> Value* {
    const auto old_name = renamed.find(name);
    const auto found = by_name.find(old_name != renamed.end() ? old_name->second : name);
    return found == by_name.end() ? nullptr : found->second;
  };
  const auto expose = [&](Value& value) {
    if (!value.is_output()) graph.Declare(Role::kOutput, value, {});
    return value.name();
  };

  Pairing pairing;
  ABSL_ASSIGN_OR_RETURN(pairing.ports, PortsOf(original));
  ABSL_ASSIGN_OR_RETURN(const std::vector<Port> ports, PortsOf(converted));
  absl::flat_hash_map<std::string, Port*> original_ports;
  for (Port& port : pairing.ports) original_ports[port.name] = &port;
  for (const Port& port : ports) {
    Value* source = counterpart(port.name);
    if (source != nullptr && original_ports.contains(source->name())) {
      TakeFixedSizes(port, *original_ports[source->name()]);
      pairing.inputs[port.name] = source->name();
    } else if (source != nullptr && !port.has_default) {
      pairing.inputs[port.name] = expose(*source);
    } else if (!port.has_default) {
      return Error(Reason::kCannotConvert, "the first model has nothing named ", Quote(port.name),
                   ", which the second takes as an input.");
    }
  }
  for (const Declaration& output : converted.graph().declarations(Role::kOutput)) {
    Value* source = counterpart(output.value->name());
    const Node* producer = source != nullptr ? source->producer() : nullptr;
    if (producer != nullptr && producer->op_type() == "ZipMap" &&
        output.proto.type().has_tensor_type()) {
      source = producer->optional_input(0);
    }
    pairing.outputs.emplace_back(output.value->name(), source != nullptr ? expose(*source) : "");
  }
  return pairing;
}

}  // namespace onnxmill
