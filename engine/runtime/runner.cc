#include "engine/runtime/runner.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "base/size.h"
#include "engine/ir/to_proto.h"
#include "engine/ir/types.h"
#include "engine/tensor/float_cast.h"
#include "files/onnx_fields.h"

namespace onnxmill {
namespace {

// Anything smaller may be a shape or a setting, which ONNX Runtime wants to see at load.
constexpr uint64_t kMinFedBytes = 4 * kKiB;
// ONNX Runtime itself, and the least that activations take.
constexpr uint64_t kRuntimeBytes = 128 * kMiB;

// Makes `value` come from a new input of the main graph, and returns that.
Value& FeedFromOutside(Model& model, Value& value, const Tensor& content) {
  Graph& graph = value.graph();
  Value& input = model.graph().NewValue(value.name());
  model.graph().Declare(Role::kInput, input, InfoFor(content));
  value.MoveUsesTo(input);
  if (Node* constant = value.producer()) {
    graph.RemoveNode(*constant);
  } else {
    graph.RemoveInitializer(value);
  }
  if (value.is_output()) graph.InsertNode(nullptr, "Identity", {&input}, {&value});
  return input;
}

Feeds TakeWeights(Model& model) {
  Feeds weights;
  for (Graph* graph : model.graph().WithSubgraphs()) {
    for (Value* value : graph->values()) {
      const std::optional<Tensor> content =
          value->is_overridable() ? value->initializer() : value->constant();
      if (!content || content->byte_size() < kMinFedBytes || value->is_trained()) continue;
      if (value->is_overridable()) {  // It stays an input, under its own name.
        onnx::ValueInfoProto declared = value->declaration(Role::kInput)->proto;
        graph->RemoveInitializer(*value);
        graph->Declare(Role::kInput, *value, std::move(declared));
        weights.push_back({value->name(), *content});
      } else {
        weights.push_back({FeedFromOutside(model, *value, *content).name(), *content});
      }
    }
  }
  return weights;
}

absl::Status CheckMemory(const Model& model, uint64_t limit) {
  const uint64_t bytes = kRuntimeBytes + model.tensor_bytes();
  if (limit == 0 || bytes <= limit) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "running the model takes at least ", FormatSize(bytes),
               " of memory, and a worker may use ", FormatSize(limit),
               ".\nVerify or calibrate it locally, or have the server's --worker-memory raised.");
}

absl::StatusOr<std::string> Serialize(const Model& model) {
  if (const uint64_t bytes = model.tensor_bytes(); bytes > kMaxMessageBytes / 2) {
    return Error(Reason::kCannotConvert, "its functions and attributes hold ", FormatSize(bytes),
                 " of tensors, too much to hand over with the graph.\nPut inline_functions first.");
  }
  onnx::ModelProto proto;
  const auto encode = [](const Tensor& tensor, const TensorSite&, onnx::TensorProto& out) {
    return tensor.WriteInline(out);
  };
  ABSL_RETURN_IF_ERROR(ModelToProto(model, encode, proto));
  return proto.SerializeAsString();
}

}  // namespace

absl::StatusOr<Runner> Runner::Load(Model model, const TrialSettings& settings, Probe probe) {
  ABSL_RETURN_IF_ERROR(CheckMemory(model, settings.memory_bytes));
  InputTypes inputs;
  for (const Declaration& input : model.graph().declarations(Role::kInput)) {
    const std::optional<ValueType> type = ValueTypeOf(input.proto.type());
    if (type && !input.value->is_constant()) inputs[input.value->name()] = type->element;
  }
  Feeds weights = TakeWeights(model);
  ABSL_ASSIGN_OR_RETURN(const std::string bytes, Serialize(model));
  ABSL_ASSIGN_OR_RETURN(RuntimeSession session,
                        RuntimeSession::Load(bytes, settings.threads, std::move(probe)));
  return Runner(std::move(session), std::move(weights), std::move(inputs));
}

absl::StatusOr<std::vector<RuntimeOutput>> Runner::Run(const Feeds& feeds) const {
  Feeds all;
  absl::flat_hash_set<std::string_view> given;
  for (const auto& [name, tensor] : feeds) {
    const auto input = inputs_.find(name);
    if (input == inputs_.end()) continue;
    given.insert(name);
    const DataType type = input->second;
    const bool casts = type != tensor.type() && FloatFormat::Of(type) != nullptr &&
                       FloatFormat::Of(tensor.type()) != nullptr;
    all.push_back({name, casts ? tensor.AsFloats(type) : tensor});
  }
  std::ranges::copy_if(weights_, std::back_inserter(all),
                       [&](const NamedTensor& weight) { return !given.contains(weight.name); });
  return session_.Run(all);
}

}  // namespace onnxmill
