// Cuts out the part of the main graph between some of its values.

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "engine/ir/value_index.h"
#include "engine/onnx/records.h"
#include "engine/operators/operands.h"
#include "engine/rewrite/input_repairs.h"
#include "passes/cleanup/cleanup.h"
#include "passes/cleanup/vacate_names.h"

namespace onnxmill {
namespace {

// For a list of inputs or outputs.
using Entries = std::vector<std::pair<Value*, onnx::ValueInfoProto>>;

bool HasRankIfTensor(const onnx::TypeProto* type) {
  return type != nullptr && (!type->has_tensor_type() || type->tensor_type().has_shape());
}

absl::StatusOr<Entries> FindEntries(const std::vector<std::string>& names, Role role,
                                    const ValueIndex& values, const Records& types,
                                    const Analysis& analysis) {
  Entries entries;
  ValueSet seen;
  for (const std::string& name : names) {
    ABSL_ASSIGN_OR_RETURN(Value * value, values.Find(name));
    if (!seen.insert(value).second) continue;
    if (const Declaration* existing = value->declaration(role)) {
      entries.emplace_back(value, existing->proto);
    } else if (const onnx::TypeProto* type = types.Of(value); HasRankIfTensor(type)) {
      *entries.emplace_back(value, onnx::ValueInfoProto()).second.mutable_type() = *type;
    } else if (const Facts& facts = analysis.Of(value); facts.dims) {
      // ONNX's inference stops at ONNX Runtime's operators.
      onnx::TypeProto& known =
          *entries.emplace_back(value, onnx::ValueInfoProto()).second.mutable_type() =
              ToProto(facts);
      for (DeclaredDim& dim : *MutableShape(known)->mutable_dim()) dim.clear_dim_param();
    } else {
      return Error(Reason::kCannotConvert, "the type or rank of ", Quote(name),
                   " cannot be inferred, and an input or output needs both.\nCut at another value, "
                   "or put fix_shapes first.");
    }
  }
  return entries;
}

// Makes `entries` the start of one of the graph's lists, and returns the entries that were there.
Entries ReplaceList(Graph& graph, Role role, const Entries& entries) {
  Entries old;
  graph.UndeclareIf(role, [&](const Declaration& entry) {
    old.emplace_back(entry.value, entry.proto);
    return true;
  });
  for (const auto& [value, info] : entries) {
    value->DropValueInfo();
    graph.Declare(role, *value, info);
  }
  return old;
}

void CutOff(Value& value) {
  if (Node* producer = value.producer()) {
    producer->set_output(value.output_index(), &value.graph().NewValue(value.name()));
  } else if (value.is_initializer()) {
    value.graph().RemoveInitializer(value);
  }
}

absl::Status CheckNamesACut(const PassOptions& options) {
  if (options.Has("input") || options.Has("output")) return absl::OkStatus();
  return Error(Reason::kBadOption, "name an input, an output or both, as in extract(output=NAME).");
}

absl::Status Extract(Model& model, PassContext& context) {
  const PassOptions& options = context.options();
  Graph& graph = model.graph();
  std::vector<Value*> defined = graph.values();
  std::erase_if(defined, [](const Value* value) { return !value->is_defined(); });
  const ValueIndex values("value of the main graph", defined);
  const Analysis analysis = Analysis::OfModel(model, context.reader());
  CorrectRecords(model, analysis, context);
  ABSL_ASSIGN_OR_RETURN(const Records types, InferRecords(model, {.propagate_data = true}));
  ABSL_ASSIGN_OR_RETURN(const Entries inputs, FindEntries(options.Strings("input"), Role::kInput,
                                                          values, types, analysis));
  ABSL_ASSIGN_OR_RETURN(const Entries outputs, FindEntries(options.Strings("output"), Role::kOutput,
                                                           values, types, analysis));

  const std::vector<Value*> old_inputs = graph.inputs();
  const std::vector<Value*> old_outputs = graph.outputs();
  absl::flat_hash_set<std::string> cut_names;
  for (const auto& [value, info] : inputs) {
    if (value->producer() != nullptr) cut_names.insert(value->name());
    if (value->is_input() && value->is_overridable()) continue;
    if (value->is_defined() && (!value->is_input() || value->is_initializer())) {
      context.Count("cuts");
    }
    CutOff(*value);
  }
  // As an input, a name is in scope for the subgraphs before its old producer too.
  VacateNames(model, cut_names, {defined.begin(), defined.end()}, context);
  if (!outputs.empty()) ReplaceList(graph, Role::kOutput, outputs);
  const Entries other_inputs = ReplaceList(graph, Role::kInput, inputs);
  context.Count("training_infos_removed", model.RemoveTraining());
  ABSL_RETURN_IF_ERROR(EliminateDeadNodes(model, context));

  std::vector<std::string> also_needed;
  for (const auto& [value, info] : other_inputs) {
    if (value->is_input() || !value->is_used()) continue;
    graph.Declare(Role::kInput, *value, info);
    if (!value->is_initializer()) also_needed.push_back(value->name());
  }
  if (!inputs.empty() && !also_needed.empty()) {
    context.Warn(absl::StrCat("the outputs also depend on these inputs, which stay: ",
                              QuoteList(also_needed)));
  }
  if (std::ranges::any_of(graph.inputs(),
                          [&](Value* it) { return std::ranges::count(old_inputs, it) == 0; })) {
    context.NoteNewInputs();
  }
  if (graph.inputs() != old_inputs || graph.outputs() != old_outputs) {
    context.Count("signature_changed");
  }
  ABSL_RETURN_IF_ERROR(EliminateUnusedInitializer(model, context));
  context.Count("value_infos_removed",
                graph.UndeclareIf(Role::kValueInfo, [](const Declaration& info) {
                  return !info.value->is_defined();
                }));
  return absl::OkStatus();
}

}  // namespace

PassDescriptor ExtractPass() {
  return {
      .name = "extract",
      .summary = "Cut out the part of the main graph between some of its values.",
      .details =
          "Everything that the outputs do not need is removed. An input of the model that "
          "they do need stays, even if it is not named.",
      .options = {{.key = "input",
                   .type = OptionType::kString,
                   .summary = "A value to feed from now on.",
                   .repeated = true,
                   .check = CheckNamesACut},
                  {.key = "output",
                   .type = OptionType::kString,
                   .summary = "A value to return; by default, the model's outputs.",
                   .repeated = true}},
      .reforms_inputs = true,
      .run = Extract,
  };
}

}  // namespace onnxmill
