#include "passes/versions/opset_converter.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/text.h"
#include "passes/bridge/schemas.h"
#include "passes/versions/opset_rules.h"

namespace onnxmill {
namespace {

// What a version added goes only if the node does not use it.
absl::Status DropUnusedAdditions(Rewrite& rewrite, const Schema& older, const Schema& newer) {
  Node& node = rewrite.node();
  std::vector<std::string> unused;
  for (const Attribute& attribute : node.attributes()) {
    if (older.HasAttribute(attribute.name())) continue;
    if (!newer.IsDefault(attribute.proto)) {
      return rewrite.Refuse("it sets ", Quote(attribute.name()), ", which is new there");
    }
    unused.push_back(attribute.name());
  }
  for (const std::string& name : unused) node.RemoveAttribute(name);
  for (size_t i = older.max_inputs(); i < node.inputs().size(); ++i) {
    if (node.inputs()[i] != nullptr) {
      return rewrite.Refuse("it has input ", i, ", which is new there");
    }
  }
  node.KeepInputs(older.max_inputs());
  return rewrite.KeepOutputs(older.max_outputs());
}

class Converter {
 public:
  Converter(int64_t target, ValueTypes types, PassContext& context)
      : state_{target, std::move(types)}, context_(context) {}

  // Crosses the line between opsets `version - 1` and `version`.
  absl::Status Cross(Graph& root, int64_t version, Direction direction) {
    absl::flat_hash_map<std::string, bool> changes_here;
    for (Graph* graph : root.WithSubgraphs()) {
      for (Node& node : graph->nodes()) {
        if (!IsDefaultDomain(node.domain()) || root.model().callee(node) != nullptr) continue;
        const auto [entry, is_new] = changes_here.try_emplace(node.op_type());
        if (is_new) {
          const std::optional<Schema> schema = Schema::Find(node.op_type(), version);
          entry->second = (schema && schema->since_version() == version) ||
                          FindOpsetRule(node.op_type(), version, direction) != nullptr;
        }
        if (!entry->second) continue;
        Rewrite rewrite(node, version, direction, state_, context_);
        ABSL_RETURN_IF_ERROR(Convert(rewrite, version, direction));
      }
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Convert(Rewrite& rewrite, int64_t version, Direction direction) {
    Node& node = rewrite.node();
    const std::string op_type = node.op_type();
    const OpsetRule::Function rule = FindOpsetRule(op_type, version, direction);
    if (rule != nullptr) {
      if (std::ranges::any_of(node.attributes(), &Attribute::is_reference)) {
        return rewrite.Refuse("an attribute comes from its function's caller");
      }
      if (node.optional_output(0) == nullptr && node.outputs().size() < 2) {
        return rewrite.Refuse("it has no output");
      }
      ABSL_RETURN_IF_ERROR(rule(rewrite));
      if (node.is_removed() || node.op_type() != op_type) return absl::OkStatus();
    }
    const std::optional<Schema> older = Schema::Find(op_type, version - 1);
    if (direction == Direction::kUp) {
      if (!older && rule == nullptr) {
        return rewrite.Refuse("ONNX defines an operator of that name there, which may differ");
      }
      if (version <= 7) node.RemoveAttribute("consumed_inputs");  // A hint for optimizers.
      return absl::OkStatus();
    }
    const std::optional<Schema> newer = Schema::Find(op_type, version);
    if (!older || !newer) return rewrite.Refuse("the operator is new there");
    return DropUnusedAdditions(rewrite, *older, *newer);
  }

  RewriteState state_;
  PassContext& context_;
};

}  // namespace

absl::Status ConvertGraphs(Graph& root, int64_t version, ValueTypes types, PassContext& context) {
  const int64_t from = root.opset();
  if (from == 0 || from == version) return absl::OkStatus();
  Converter converter(version, std::move(types), context);
  for (int64_t step = from + 1; step <= version; ++step) {
    ABSL_RETURN_IF_ERROR(converter.Cross(root, step, Direction::kUp));
  }
  for (int64_t step = from; step > version; --step) {
    ABSL_RETURN_IF_ERROR(converter.Cross(root, step, Direction::kDown));
  }
  OpsetImports& imports = root.function() != nullptr
                              ? *root.function()->header.mutable_opset_import()
                              : *root.model().header().mutable_opset_import();
  for (onnx::OperatorSetIdProto& import : imports) {
    if (IsDefaultDomain(import.domain())) import.set_version(version);
  }
  return absl::OkStatus();
}

bool NeedsARule(Graph& root, int64_t version) {
  absl::flat_hash_set<std::string_view> op_types;
  for (const Graph* graph : root.WithSubgraphs()) {
    for (const Node& node : graph->node_list()) op_types.insert(node.op_type());
  }
  const Direction direction = version > root.opset() ? Direction::kUp : Direction::kDown;
  const auto [lowest, highest] = std::minmax({root.opset(), version});
  for (const std::string_view op_type : op_types) {
    for (int64_t step = lowest + 1; step <= highest; ++step) {
      if (FindOpsetRule(op_type, step, direction) != nullptr) return true;
    }
  }
  return false;
}

}  // namespace onnxmill
