#include "engine/onnx/call_onnx_api.h"

#include <exception>
#include <new>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/size.h"
#include "base/text.h"
#include "engine/ir/from_proto.h"
#include "engine/ir/to_proto.h"
#include "engine/onnx/exceptions.h"
#include "engine/onnx/messages.h"
#include "engine/onnx/proto_walk.h"
#include "engine/operators/operands.h"
#include "onnx/defs/schema.h"

namespace onnxmill {
namespace {

// No real shape operand comes near this. Sparse indices past it go unchecked.
constexpr uint64_t kMaxReadBytes = 4 * kMiB;

// Every tensor of the copy carries its id, because libonnx may drop any other field. Only those
// marked external are placeholders: elsewhere, libonnx ignores the location.
void SetId(onnx::TensorProto& proto, size_t id) {
  onnx::StringStringEntryProto& entry = *proto.add_external_data();
  entry.set_key("location");
  entry.set_value(absl::StrCat("#", id));
}

std::optional<size_t> IdOf(const onnx::TensorProto& proto) {
  if (proto.external_data().empty()) return std::nullopt;
  size_t id = 0;
  if (!absl::SimpleAtoi(absl::StripPrefix(proto.external_data(0).value(), "#"), &id)) {
    return std::nullopt;
  }
  return id;
}

// libonnx takes "ai.onnx" for the default domain in some places and not in others.
void UseOneDefaultDomain(onnx::ModelProto& model) {
  const auto respell = [](auto& message) {
    if (message.domain() == "ai.onnx") message.set_domain("");
  };
  std::ranges::for_each(*model.mutable_opset_import(), respell);
  for (onnx::FunctionProto& function : *model.mutable_functions()) {
    std::ranges::for_each(*function.mutable_opset_import(), respell);
  }
  ForEachNode(model, respell);
}

}  // namespace

absl::Status OnnxCopy::Fill(const Model& model) {
  std::optional<ValueSet> shape_operands;
  const auto is_read = [&](const Tensor& tensor, const TensorSite& site) {
    if (!tensor.payload()->is_available()) return false;
    if (!tensor.is_big()) return true;
    if (tensor.byte_size() > kMaxReadBytes) return false;
    if (site.sparse != nullptr) return site.sparse->indices && &tensor == &*site.sparse->indices;
    if (!shape_operands) shape_operands = FindShapeOperands(model);
    return shape_operands->contains(site.value);
  };
  const auto encode = [&](const Tensor& tensor, const TensorSite& site,
                          onnx::TensorProto& proto) -> absl::Status {
    const bool has_unread_indices =
        site.sparse != nullptr && site.sparse->indices && !is_read(*site.sparse->indices, site);
    if (has_unread_indices) {  // Indices cannot be external, so stand in a tensor without entries.
      proto = tensor.header();
      ClearContent(proto);
      if (tensor.rank() > 0) proto.set_dims(0, 0);
    } else if (is_read(tensor, site)) {
      ABSL_RETURN_IF_ERROR(tensor.WriteInline(proto));
    } else {
      proto = tensor.header();
      proto.set_data_location(onnx::TensorProto::EXTERNAL);
    }
    SetId(proto, hidden_.size());
    hidden_.push_back(tensor);
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(ModelToProto(model, encode, *proto_));
  UseOneDefaultDomain(*proto_);
  return absl::OkStatus();
}

absl::StatusOr<Model> OnnxCopy::Restore(onnx::ModelProto proto) const {
  const auto decode = [&](const onnx::TensorProto& tensor,
                          std::string_view owner) -> absl::StatusOr<Tensor> {
    const std::optional<size_t> id = IdOf(tensor);
    if (id && *id < hidden_.size()) return hidden_[*id];
    return Error(Reason::kInternal, "libonnx made a tensor of its own for ", Quote(owner), ".");
  };
  return ModelFromProto(std::move(proto), decode);
}

absl::Status CallOnnxApi(const Model& model, absl::FunctionRef<absl::Status(OnnxCopy&)> call) {
  OnnxCopy copy;
  ABSL_RETURN_IF_ERROR(copy.Fill(model));
  absl::Status status;
  const std::optional<std::string> thrown = ThrownBy([&] { status = call(copy); });
  return thrown ? Error(Reason::kCannotConvert, InPlainWords(*thrown)) : status;
}

OnnxVersions KnownOnnxVersions() {
  onnx::OpSchemaRegistry::Schema("Identity");
  const auto [first, last] =
      onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at(onnx::ONNX_DOMAIN);
  return {first, last};
}

}  // namespace onnxmill
