// Returns a classifier's probabilities as a tensor, which servers accept, in place of maps.
//
//   maps = ZipMap(scores)  ->  maps = Identity(scores), with the labels in the model's metadata

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "engine/edit/builder.h"
#include "engine/onnx/records.h"
#include "google/protobuf/json/json.h"
#include "google/protobuf/struct.pb.h"
#include "passes/pass.h"

namespace onnxmill {
namespace {

// The value and its copies, as long as nothing but Identity reads them.
absl::StatusOr<std::vector<Value*>> CopiesOf(const Node& zipmap) {
  std::vector<Value*> copies = {zipmap.optional_output(0)};
  for (size_t i = 0; i < copies.size(); ++i) {
    if (copies[i] == nullptr) {
      return Error(Reason::kInvalidModel, zipmap.Describe(), " leads nowhere.");
    }
    for (const Use& use : copies[i]->uses()) {
      if (!use.node->is("Identity") || &use.node->graph() != &zipmap.graph()) {
        return Error(Reason::kCannotConvert, use.node->Describe(), " reads the maps of ",
                     zipmap.Describe(), ", so they cannot become a tensor.");
      }
      copies.push_back(use.node->optional_output(0));
    }
  }
  return copies;
}

// Each label as a JSON string or number.
absl::StatusOr<std::vector<std::string>> Labels(const Node& zipmap) {
  std::vector<std::string> labels;
  if (const Attribute* texts = zipmap.attribute("classlabels_strings")) {
    for (const std::string& text : texts->proto.strings()) {
      google::protobuf::Value label;
      label.set_string_value(IsUtf8(text) ? text : Printable(text));
      ABSL_RETURN_IF_ERROR(
          google::protobuf::json::MessageToJsonString(label, &labels.emplace_back()));
    }
  }
  for (const int64_t number : zipmap.Ints("classlabels_int64s")) {
    labels.push_back(absl::StrCat(number));
  }
  return labels;
}

onnx::TypeProto ScoresType(const onnx::TypeProto* inferred, size_t classes) {
  onnx::TypeProto type = inferred != nullptr ? *inferred : onnx::TypeProto();
  type.mutable_tensor_type()->set_elem_type(onnx::TensorProto::FLOAT);
  auto& dims = *type.mutable_tensor_type()->mutable_shape()->mutable_dim();
  if (dims.empty()) {
    dims.Add();
    dims.Add();
  }
  if (!dims.rbegin()->has_dim_value()) dims.rbegin()->set_dim_value(static_cast<int64_t>(classes));
  return type;
}

absl::Status RemoveZipMap(Model& model, PassContext& context) {
  Analysis analysis(model, context.reader());
  std::optional<Records> types;
  for (Node& node : model.AllNodes()) {
    if (node.op_type() != "ZipMap" || node.domain() != "ai.onnx.ml") continue;
    if (&node.graph() != &model.graph()) {
      return Error(Reason::kCannotConvert, node.Describe(),
                   " is inside a subgraph or a function, whose signature cannot change.");
    }
    if (!types) {
      ABSL_ASSIGN_OR_RETURN(types, InferRecords(model, {}));
    }
    ABSL_ASSIGN_OR_RETURN(const std::vector<Value*> copies, CopiesOf(node));
    ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> labels, Labels(node));
    const onnx::TypeProto type = ScoresType(types->Of(node.optional_input(0)), labels.size());
    for (const Value* copy : copies) {
      for (Declaration* entry : copy->declarations()) *entry->proto.mutable_type() = type;
      if (!copy->is_output()) continue;
      model.SetMetadata(Printable(copy->name()) + ".labels",
                        absl::StrCat("[", absl::StrJoin(labels, ","), "]"));
    }
    NodeBuilder(analysis, node).Become("Identity", {node.optional_input(0)});
    context.Count("zipmaps_removed");
  }
  return absl::OkStatus();
}

}  // namespace

PassDescriptor RemoveZipMapPass() {
  return {
      .name = "remove_zipmap",
      .summary = "Return a classifier's probabilities as a tensor, not as a sequence of maps.",
      .details =
          "The output keeps its name and has a column for each class. The classes' labels go "
          "into the model's metadata as a JSON array, under the key <output>.labels.",
      .run = RemoveZipMap,
  };
}

}  // namespace onnxmill
