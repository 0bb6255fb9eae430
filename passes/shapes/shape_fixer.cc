#include "passes/shapes/shape_fixer.h"

#include <utility>
#include <vector>

#include "base/text.h"
#include "passes/bridge/inference.h"
#include "passes/bridge/schemas.h"

namespace onnxmill {
namespace {

// Whether inference can say anything about a value. If not, it has to go on from what is declared.
bool IsInferable(const Value& value) {
  const Node* node = value.producer();
  if (node == nullptr) return value.graph().parent() != nullptr || !value.is_input();
  return value.graph().model().callee(*node) != nullptr || node->domain() == "ai.onnx.ml" ||
         (IsDefaultDomain(node->domain()) && Schema::Find(node->op_type(), value.graph().opset()));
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
    if (fresh->dim(i).has_dim_value())
      shape->mutable_dim(i)->set_dim_value(fresh->dim(i).dim_value());
  }
}

}  // namespace

absl::Status ShapeFixer::FixSymbol(const std::string& symbol, int64_t size) {
  const int64_t known = symbols_.try_emplace(symbol, size).first->second;
  if (known == size) return absl::OkStatus();
  return Error(Reason::kCannotConvert, "the dimension ", Quote(symbol), " cannot be both ", known,
               " and ", size, ".\nThe model says that it is one size wherever it appears.");
}

absl::Status ShapeFixer::FixDimension(Dimension& dim, int64_t size) {
  // Some exporters write "?" for every unknown size, which ties nothing together.
  if (!dim.dim_param().empty() && dim.dim_param() != "?") return FixSymbol(dim.dim_param(), size);
  if (dim.has_dim_value() && dim.dim_value() == size) return absl::OkStatus();
  resized_ |= !IsDynamic(dim);
  dim.set_dim_value(size);
  context_.Count("dimensions_fixed");
  return absl::OkStatus();
}

void ShapeFixer::Update(onnx::TypeProto& type, bool is_fed) {
  onnx::TensorShapeProto* shape = MutableShape(type);
  if (shape == nullptr) return;
  for (Dimension& dim : *shape->mutable_dim()) {
    if (const auto symbol = symbols_.find(dim.dim_param()); symbol != symbols_.end()) {
      dim.set_dim_value(symbol->second);
      if (is_fed) context_.Count("dimensions_fixed");
    } else if (!is_fed && dim.has_dim_value() && (resized_ || dim.dim_value() < 0)) {
      dim.clear_dim_value();
    }
  }
}

absl::Status ShapeFixer::Finish() {
  struct Record {
    Declaration* entry;
    std::string before;
    onnx::TypeProto updated;
  };
  std::vector<Record> records;
  for (Graph* graph : model_.AllGraphs()) {
    for (const Role role : {Role::kInput, Role::kOutput, Role::kValueInfo}) {
      for (Declaration& entry : graph->declarations(role)) {
        if (!entry.proto.has_type()) continue;
        onnx::TypeProto& type = *entry.proto.mutable_type();
        if (role == Role::kInput && graph == &model_.graph()) {
          Update(type, true);
          continue;
        }
        std::string before = type.SerializeAsString();
        Update(type, false);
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

  const absl::StatusOr<ValueTypes> types =
      InferTypes(model_, {.strict = true, .propagate_data = true, .check_sizes = true});
  if (!types.ok()) {
    return Error(Reason::kCannotConvert, "the model cannot take these sizes: ",
                 types.status().message().substr(0, types.status().message().find('\n')),
                 "\nExport it again with these sizes, or with dynamic axes.");
  }
  for (Record& record : records) {
    if (const onnx::TypeProto* type = types->Of(record.entry->value)) Merge(*type, record.updated);
    if (record.updated.SerializeAsString() != record.before) context_.Count("shapes_updated");
    *record.entry->proto.mutable_type() = std::move(record.updated);
  }
  return absl::OkStatus();
}

}  // namespace onnxmill
