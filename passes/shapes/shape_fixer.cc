#include "passes/shapes/shape_fixer.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "base/text.h"
#include "engine/onnx/records.h"
#include "engine/onnx/schemas.h"

namespace onnxmill {
namespace {

// Whether inference can say anything about a value. If not, it has to go on from what is declared.
bool IsInferable(const Value& value) {
  const Node* node = value.producer();
  if (node == nullptr) return value.graph().parent() != nullptr || !value.is_input();
  return value.graph().model().callee(*node) != nullptr || Schema::Of(*node);
}

// The inferred shape, with what was recorded before wherever inference found no size.
void Merge(onnx::TypeProto inferred, onnx::TypeProto& recorded) {
  const onnx::TensorShapeProto* fresh = MutableShape(inferred);
  onnx::TensorShapeProto* shape = MutableShape(recorded);
  if (fresh == nullptr) return;
  if (shape == nullptr || shape->dim_size() != fresh->dim_size()) {
    recorded = std::move(inferred);
    return;
  }
  for (int i = 0; i < fresh->dim_size(); ++i) {
    if (fresh->dim(i).has_dim_value()) {
      shape->mutable_dim(i)->set_dim_value(fresh->dim(i).dim_value());
    }
  }
}

}  // namespace

ShapeFixer::ShapeFixer(Model& model, PassContext& context) : model_(model), context_(context) {
  for (const Declaration& input : model.graph().declarations(Role::kInput)) {
    other_input_types_.push_back(input.proto.type());
  }
}

absl::Status ShapeFixer::FixSymbol(const std::string& symbol, int64_t size) {
  const int64_t known = symbols_.try_emplace(symbol, size).first->second;
  if (known == size) return absl::OkStatus();
  return Error(Reason::kCannotConvert, "the dimension ", Quote(symbol), " cannot be both ", known,
               " and ", size, ".\nThe model says that it is one size wherever it appears.");
}

absl::Status ShapeFixer::FixDimension(DeclaredDim& dim, int64_t size) {
  if (!SymbolOf(dim).empty()) return FixSymbol(dim.dim_param(), size);
  if (dim.has_dim_value() && dim.dim_value() == size) return absl::OkStatus();
  resized_ |= FixedSize(dim).has_value();
  dim.set_dim_value(size);
  context_.Count("dimensions_fixed");
  return absl::OkStatus();
}

absl::Status ShapeFixer::UpdateInputs() {
  for (Declaration& input : model_.graph().declarations(Role::kInput)) {
    onnx::TensorShapeProto* shape =
        input.proto.has_type() ? MutableShape(*input.proto.mutable_type()) : nullptr;
    const std::optional<Tensor>& usual = input.value->initializer();
    for (int axis = 0; shape != nullptr && axis < shape->dim_size(); ++axis) {
      const auto symbol = symbols_.find(shape->dim(axis).dim_param());
      if (symbol == symbols_.end()) continue;
      if (usual && std::cmp_less(axis, usual->rank()) && usual->dims()[axis] != symbol->second) {
        return Error(Reason::kCannotConvert, "the dimension ", Quote(symbol->first), " cannot be ",
                     symbol->second, ": it is ", usual->dims()[axis],
                     " in the default of the input ", Quote(input.value->name()), ".");
      }
      shape->mutable_dim(axis)->set_dim_value(symbol->second);
      context_.Count("dimensions_fixed");
    }
  }
  return absl::OkStatus();
}

void ShapeFixer::Update(onnx::TypeProto& type, bool is_promise) const {
  onnx::TensorShapeProto* shape = MutableShape(type);
  if (shape == nullptr) return;
  for (DeclaredDim& dim : *shape->mutable_dim()) {
    const auto symbol = symbols_.find(dim.dim_param());
    if (symbol != symbols_.end() && is_promise) {
      dim.set_dim_value(symbol->second);
    } else if (symbol != symbols_.end() ||
               (dim.has_dim_value() && (resized_ || dim.dim_value() < 0))) {
      dim.clear_value();
    }
  }
}

void ShapeFixer::SwapInputTypes() {
  for (size_t i = 0; Declaration& input : model_.graph().declarations(Role::kInput)) {
    onnx::TypeProto& other = other_input_types_[i++];
    if (input.proto.has_type()) input.proto.mutable_type()->Swap(&other);
  }
}

absl::StatusOr<Records> ShapeFixer::Infer() {
  static constexpr InferenceOptions kExacting = {
      .strict = true, .propagate_data = true, .check_sizes = true};
  absl::StatusOr<Records> types = InferRecords(model_, kExacting);
  if (types.ok()) return types;
  // What failed just as well at the old sizes is the input's fault, and only a warning.
  SwapInputTypes();
  const bool is_old_fault = InferRecords(model_, kExacting).status() == types.status();
  SwapInputTypes();
  if (is_old_fault) return InferRecords(model_, {.propagate_data = true});

  const std::string_view cause = types.status().message();
  return Error(Reason::kCannotConvert, "the model cannot take these sizes: ", cause,
               absl::StrContains(cause, "If node")
                   ? "\nRuntimes check both branches of an If when they load a model, even one "
                     "that never runs."
                   : "\nExport it again with these sizes, or with dynamic axes.");
}

absl::Status ShapeFixer::Finish() {
  ABSL_RETURN_IF_ERROR(UpdateInputs());
  struct Record {
    Declaration* entry;
    std::string before;
    onnx::TypeProto updated;
  };
  std::vector<Record> records;
  for (Graph* graph : model_.AllGraphs()) {
    const bool is_main = graph == &model_.graph();
    for (const Role role : {Role::kInput, Role::kOutput, Role::kValueInfo}) {
      for (Declaration& entry : graph->declarations(role)) {
        if (!entry.proto.has_type() || (is_main && role == Role::kInput)) continue;
        onnx::TypeProto& type = *entry.proto.mutable_type();
        std::string before = type.SerializeAsString();
        Update(type, (is_main && role == Role::kOutput) || !IsInferable(*entry.value));
        records.push_back({&entry, std::move(before), type});
      }
    }
  }
  for (const Record& record : records) {
    const Value& value = *record.entry->value;
    onnx::TypeProto& type = *record.entry->proto.mutable_type();
    if (value.is_input() && &value.graph() == &model_.graph()) {
      type = value.declaration(Role::kInput)->proto.type();
    } else if (value.initializer()) {
      type = InfoFor(*value.initializer()).type();
    } else if (IsInferable(value)) {
      ClearShape(type);
    }
  }

  ABSL_ASSIGN_OR_RETURN(const Records types, Infer());
  for (Record& record : records) {
    if (const onnx::TypeProto* type = types.Of(record.entry->value)) Merge(*type, record.updated);
    if (record.updated.SerializeAsString() != record.before) context_.Count("shapes_updated");
    *record.entry->proto.mutable_type() = std::move(record.updated);
  }
  return absl::OkStatus();
}

}  // namespace onnxmill
