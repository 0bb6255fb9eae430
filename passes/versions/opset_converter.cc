#include "passes/versions/opset_converter.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/text.h"
#include "engine/edit/name_clashes.h"
#include "engine/onnx/schemas.h"
#include "engine/rewrite/repairs.h"
#include "passes/versions/opset_rules.h"

namespace onnxmill {
namespace {

// What a version added goes only if the node does not use it.
absl::Status DropUnusedAdditions(Crossing& c, const Schema& older, const Schema& newer) {
  Node& node = c.node();
  std::vector<std::string> unused;
  for (const Attribute& attribute : node.attributes()) {
    if (older.HasAttribute(attribute.name())) continue;
    if (!newer.IsDefault(attribute.proto)) {
      return Refuse("it sets ", Quote(attribute.name()), ", which is new there");
    }
    unused.push_back(attribute.name());
  }
  for (const std::string& name : unused) node.RemoveAttribute(name);
  for (size_t i = older.max_inputs(); i < node.inputs().size(); ++i) {
    if (node.inputs()[i] != nullptr) {
      return Refuse("it has input ", i, ", which is new there");
    }
  }
  node.KeepInputs(older.max_inputs());
  return c.KeepOutputs(older.max_outputs());
}

absl::Status CrossNode(Crossing& c, int64_t version, Direction direction) {
  Node& node = c.node();
  const std::string op_type = node.op_type();
  const OpsetRule::Function rule = FindOpsetRule(op_type, version, direction);
  if (rule != nullptr) {
    if (std::ranges::any_of(node.attributes(), &Attribute::is_reference)) {
      return Refuse("an attribute comes from its function's caller");
    }
    if (node.optional_output(0) == nullptr && node.outputs().size() < 2) {
      return Refuse("it has no output");
    }
    std::vector<Value*> read(node.inputs().begin(), node.inputs().end());
    ABSL_RETURN_IF_ERROR(rule(c));
    c.Release(std::move(read));
    if (node.is_removed() || node.op_type() != op_type) return absl::OkStatus();
  }
  const std::optional<Schema> older = Schema::Find(op_type, version - 1);
  if (direction == Direction::kUp) {
    if (!older && rule == nullptr) {
      return Refuse("ONNX defines an operator of that name there, which may differ");
    }
    if (version <= 7) node.RemoveAttribute("consumed_inputs");  // A hint for optimizers.
    return absl::OkStatus();
  }
  const std::optional<Schema> newer = Schema::Find(op_type, version);
  if (!older || !newer) return c.UseDefinition(Refuse("the operator is new there"));
  absl::Status dropped = DropUnusedAdditions(c, *older, *newer);
  return dropped.ok() || rule != nullptr ? dropped : c.UseDefinition(std::move(dropped));
}

// Crosses the line between opsets `version - 1` and `version`.
absl::Status CrossGraphs(Graph& root, int64_t version, Direction direction,
                         Conversion& conversion) {
  const bool is_up = direction == Direction::kUp;
  SetOpset(root, is_up ? version : version - 1);
  absl::flat_hash_map<std::string, bool> changes_here;
  std::vector<Node*> pending;  // The next one is last.
  for (Graph* graph : root.WithSubgraphs()) {
    for (Node& node : graph->nodes()) pending.push_back(&node);
  }
  std::ranges::reverse(pending);
  while (!pending.empty()) {
    Node& node = *pending.back();
    pending.pop_back();
    if (node.is_removed() || !IsDefaultDomain(node.domain()) ||
        root.model().callee(node) != nullptr) {
      continue;
    }
    const auto [entry, is_new] = changes_here.try_emplace(node.op_type());
    if (is_new) {
      const std::optional<Schema> schema = Schema::Find(node.op_type(), version);
      entry->second = (schema && schema->since_version() == version) ||
                      FindOpsetRule(node.op_type(), version, direction) != nullptr;
    }
    if (!entry->second) continue;
    Crossing c(node, version, conversion);
    if (const absl::Status refusal = CrossNode(c, version, direction); !refusal.ok()) {
      return Error(Reason::kCannotConvert, node.Describe(), " cannot go ",
                   is_up ? "up to" : "below", " opset ", version, ": ", refusal.message(), ".");
    }
    conversion.context.Count("nodes_added", c.nodes_added());
    conversion.context.Count("constants_added", c.constants_added());
    pending.insert(pending.end(), c.uncrossed().rbegin(), c.uncrossed().rend());
  }
  return absl::OkStatus();
}

// Any operator that goes down may need its definition.
bool NeedsARule(Graph& root, int64_t version) {
  if (version < root.opset()) return true;
  absl::flat_hash_set<std::string_view> op_types;
  for (const Node* node : root.NodesInOrder()) op_types.insert(node->op_type());

  for (const std::string_view op_type : op_types) {
    for (int64_t step = root.opset() + 1; step <= version; ++step) {
      if (FindOpsetRule(op_type, step, Direction::kUp) != nullptr) return true;
    }
  }
  return false;
}

absl::Status ConvertGraphs(Graph& root, Conversion& conversion) {
  const int64_t from = root.opset();
  if (from == 0) return absl::OkStatus();
  for (int64_t step = from + 1; step <= conversion.target; ++step) {
    ABSL_RETURN_IF_ERROR(CrossGraphs(root, step, Direction::kUp, conversion));
  }
  for (int64_t step = from; step > conversion.target; --step) {
    ABSL_RETURN_IF_ERROR(CrossGraphs(root, step, Direction::kDown, conversion));
  }
  if (std::exchange(conversion.names_may_clash, false)) RenameClashes(root.model());
  return absl::OkStatus();
}

}  // namespace

absl::Status ConvertMainGraph(Model& model, int64_t version, EditContext& context) {
  Conversion conversion = {version,
                           NeedsARule(model.graph(), version)
                               ? Analysis::OfModel(model, context.reader(), Hints::kShapes)
                               : Analysis(model, context.reader()),
                           context};
  return ConvertGraphs(model.graph(), conversion);
}

absl::Status ConvertFunctions(Model& model, int64_t version, EditContext& context) {
  // What a function's values are depends on the call, so only its constants are known.
  Conversion conversion = {version, Analysis(model, context.reader()), context};
  for (const auto& function : model.functions()) {
    ABSL_RETURN_IF_ERROR(ConvertGraphs(*function->body, conversion));
  }
  return absl::OkStatus();
}

}  // namespace onnxmill
