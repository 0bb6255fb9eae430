#include "engine/runtime/piece_session.h"

#include <string>
#include <utility>
#include <vector>

#include "engine/ir/to_proto.h"
#include "engine/onnx/call_onnx_api.h"
#include "engine/onnx/newer_opsets.h"
#include "files/onnx_fields.h"

namespace onnxmill {
namespace {

// Anything smaller may be a shape or a setting, which ONNX Runtime wants to see at load.
constexpr uint64_t kMinWeightBytes = 4 * kKiB;

bool GoesBesideTheGraph(const Value& value) {
  return value.initializer() && value.initializer()->byte_size() >= kMinWeightBytes &&
         !value.is_shadowed() && value.graph().parent() == nullptr;
}

onnx::ValueInfoProto Named(onnx::ValueInfoProto info, const Value& value) {
  info.set_name(value.name());
  return info;
}

void DeclareInterface(const Piece& piece, const CutTypes& cut_types, onnx::GraphProto& graph) {
  for (const Value* input : piece.inputs) {
    const Declaration* declared = input->declaration(Role::kInput);
    onnx::ValueInfoProto& info = *graph.add_input() =
        Named(declared != nullptr ? declared->proto : onnx::ValueInfoProto(), *input);
    if (const auto cut = cut_types.find(input); cut != cut_types.end()) {
      *info.mutable_type() = cut->second;
    }
  }
  for (const Value* output : piece.outputs) {
    const Declaration* declared = output->declaration(Role::kOutput);
    *graph.add_output() =
        Named(declared != nullptr ? declared->proto : onnx::ValueInfoProto(), *output);
  }
}

}  // namespace

void LiftWeights(Model& model) {
  Graph& main = model.graph();
  for (Graph* graph : main.WithSubgraphs()) {
    for (Value* value : graph->values()) {
      const std::optional<Tensor> content = value->constant();
      if (!content || content->byte_size() < kMinWeightBytes || GoesBesideTheGraph(*value) ||
          value->is_input()) {
        continue;
      }
      Value& lifted = main.NewValue(value->name());
      main.SetInitializer(lifted, *content);
      value->MoveUsesTo(lifted);
      if (Node* constant = value->producer()) {
        graph->RemoveNode(*constant);
      } else {
        graph->RemoveInitializer(*value);
      }
      if (value->is_output()) graph->InsertNode(nullptr, "Identity", {&lifted}, {value});
    }
  }
}

absl::StatusOr<RuntimeSession> LoadPiece(const Model& model, const Piece& piece,
                                         const CutTypes& cut_types, SessionSettings settings) {
  // The optimizer fuses only around initializers. Without it, an input costs one copy less.
  std::vector<const Value*> initializers;
  std::vector<onnx::ValueInfoProto> further_inputs;
  for (const Value* value : piece.initializers) {
    const bool is_beside = GoesBesideTheGraph(*value);
    const bool is_fed = is_beside && (!settings.optimize || value->is_overridable());
    if (is_beside) {
      (is_fed ? settings.fed_weights : settings.initializers)
          .push_back({value->name(), {*value->initializer()}});
    }
    if (!is_fed) initializers.push_back(value);
    if ((is_fed || value->is_input()) && !value->is_overridable() && value->initializer()) {
      further_inputs.push_back(Named(InfoFor(*value->initializer()), *value));
    }
  }

  uint64_t inline_bytes = 0;
  const auto encode = [&](const Tensor& tensor, const TensorSite& site, onnx::TensorProto& out) {
    if (site.value != nullptr && GoesBesideTheGraph(*site.value)) {
      out = tensor.header();
      out.set_data_location(onnx::TensorProto::EXTERNAL);
      onnx::StringStringEntryProto& location = *out.add_external_data();
      location.set_key("location");
      location.set_value("in-memory");
      return absl::OkStatus();
    }
    inline_bytes += tensor.byte_size();
    if (inline_bytes <= kMaxMessageBytes / 2) return tensor.WriteInline(out);
    return Error(Reason::kLimitExceeded, "the model's functions and attributes hold more than ",
                 FormatSize(kMaxMessageBytes / 2),
                 " of tensors, too much to run it.\nPut inline_functions first.");
  };
  onnx::ModelProto proto;
  ABSL_RETURN_IF_ERROR(PartToProto(model, piece.nodes, initializers, encode, proto));
  StampAsOlder(proto, std::max<int64_t>(OpsetToRunAt(model), KnownOnnxVersions().max_opset));
  DeclareInterface(piece, cut_types, *proto.mutable_graph());
  proto.mutable_graph()->mutable_input()->Add(further_inputs.begin(), further_inputs.end());
  const std::string bytes = std::exchange(proto, {}).SerializeAsString();
  return RuntimeSession::Load(bytes, std::move(settings));
}

}  // namespace onnxmill
