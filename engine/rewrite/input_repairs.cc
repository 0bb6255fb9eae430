#include "engine/rewrite/input_repairs.h"

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "engine/onnx/call_onnx_api.h"
#include "engine/onnx/schemas.h"

namespace onnxmill {
namespace {

// The oldest version of the node's domain at which it means what it does at the newest, which is
// what ONNX Runtime goes by. 0 for an operator that is not known.
int64_t VersionToImport(const Node& node, const std::string& domain) {
  if (const auto schema = Schema::Find(node.op_type(), KnownOnnxVersions().max_opset, domain)) {
    return schema->since_version();
  }
  const bool is_known = node.graph().model().callee(node) != nullptr ||
                        RuntimeSignature(domain, node.op_type()).has_value();
  return is_known ? 1 : 0;
}

void AddMissingImports(Graph& root, EditContext& context) {
  std::map<std::string, int64_t> missing;
  for (const Node* node : root.NodesInOrder()) {
    if (root.opset(node->domain()) != 0) continue;
    const std::string domain = IsDefaultDomain(node->domain()) ? "" : node->domain();
    const int64_t of_model = root.model().graph().opset(domain);
    missing[domain] =
        std::max(missing[domain], of_model != 0 ? of_model : VersionToImport(*node, domain));
  }
  for (const auto& [domain, version] : missing) {
    if (version == 0) continue;
    onnx::OperatorSetIdProto& import = *root.imports().Add();
    import.set_domain(domain);
    import.set_version(version);
    context.Count("imports_added");
    context.Warn(absl::StrCat("the domain ", Quote(domain.empty() ? "ai.onnx" : domain),
                              " was used without an import, and now has one of version ", version,
                              "."));
  }
}

// Where ONNX's inference has other sizes than the analysis, a checker would reject the true ones,
// so a wrong size is only taken out.
bool CorrectShape(onnx::TensorShapeProto& shape, const Dims& dims, const Analysis& analysis,
                  Role role) {
  const bool has_wrong_rank = shape.dim_size() != std::ssize(dims);
  if (has_wrong_rank && analysis.disputes_onnx()) return false;
  if (has_wrong_rank) shape.clear_dim();
  bool was_wrong = has_wrong_rank;
  for (int axis = 0; const Dim dim : dims) {
    DeclaredDim& declared = has_wrong_rank ? *shape.add_dim() : *shape.mutable_dim(axis++);
    if (!has_wrong_rank && !declared.has_dim_value()) continue;
    // A number for a dynamic axis of an input is that of the sample that the model was traced with.
    const bool is_traced =
        role == Role::kValueInfo && FixedSize(declared) && !analysis.algebra().NameOf(dim).empty();
    if (!is_traced &&
        (!dim.is_number() || (declared.has_dim_value() && declared.dim_value() == dim))) {
      continue;
    }
    was_wrong = true;
    declared.clear_value();
    if (dim.is_number() && !analysis.disputes_onnx()) declared.set_dim_value(*dim.number());
  }
  return was_wrong;
}

bool CorrectRecord(Declaration& entry, const Analysis& analysis) {
  const Facts& facts = analysis.Of(entry.value);
  if (!facts.type || !entry.proto.type().has_tensor_type()) return false;
  onnx::TypeProto::Tensor& type = *entry.proto.mutable_type()->mutable_tensor_type();
  const std::optional<DataType> element = ToDataType(type.elem_type());
  // An output of another type is a broken promise, and no runtime loads the model.
  const bool has_wrong_type = entry.role == Role::kValueInfo && element && element != facts.type &&
                              entry.value->producer() != nullptr &&
                              analysis.IsSound(*entry.value->producer());
  if (has_wrong_type) type.set_elem_type(static_cast<int>(*facts.type));
  return (facts.dims && type.has_shape() &&
          CorrectShape(*type.mutable_shape(), *facts.dims, analysis, entry.role)) ||
         has_wrong_type;
}

}  // namespace

void RepairModel(Model& model, EditContext& context) {
  for (const std::string& flaw : std::exchange(model.flaws(), {})) {
    context.Count("flaws_removed");
    context.Warn(flaw + ". It is removed.");
  }
  AddMissingImports(model.graph(), context);
  for (const auto& function : model.functions()) AddMissingImports(*function->body, context);
}

void CorrectRecords(Model& model, const Analysis& analysis, EditContext& context) {
  std::vector<std::string> inner;
  for (Graph* graph : model.AllGraphs()) {
    for (const Role role : {Role::kOutput, Role::kValueInfo}) {
      for (Declaration& entry : graph->declarations(role)) {
        if (!CorrectRecord(entry, analysis)) continue;
        context.Count("shapes_corrected");
        if (role != Role::kOutput || graph != &model.graph()) {
          inner.push_back(entry.value->name());
          continue;
        }
        context.Warn(absl::StrCat("the output ", Quote(entry.value->name()),
                                  " was declared with a shape that it cannot have. It is now ",
                                  Printable(FormatShape(*ShapeOf(&entry.proto.type()))), "."));
      }
    }
  }
  if (!inner.empty()) {
    context.Warn(absl::StrCat("corrected the stale types or shapes that were recorded for ",
                              QuoteList(inner, 3), "."));
  }
}

void CorrectRecords(Model& model, EditContext& context) {
  CorrectRecords(model, Analysis::OfModel(model, context.reader()), context);
}

void RecordOutputSizes(Model& model, const Analysis& analysis, EditContext& context) {
  if (analysis.disputes_onnx()) return;
  for (Declaration& output : model.graph().declarations(Role::kOutput)) {
    if (ShapeOf(&output.proto.type()) == nullptr) continue;
    for (int64_t axis = 0;
         DeclaredDim& dim : *MutableShape(*output.proto.mutable_type())->mutable_dim()) {
      const std::optional<int64_t> size = analysis.Of(output.value).size(axis++);
      if (!size || dim.has_dim_value()) continue;
      dim.set_dim_value(*size);
      context.Count("output_sizes_recorded");
    }
  }
}

}  // namespace onnxmill
