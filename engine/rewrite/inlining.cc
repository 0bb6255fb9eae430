#include "engine/rewrite/inlining.h"

#include <algorithm>

#include "engine/edit/builder.h"
#include "engine/ir/calls.h"
#include "engine/onnx/inliner.h"
#include "engine/onnx/schemas.h"

namespace onnxmill {
namespace {

// The result is held in memory several times over, at about 2 KiB a node in all.
constexpr uint64_t kMaxInlinedNodes = 1'000'000;

// Whether the function's operators of `domain` are known to mean the same at `version`.
bool MeansTheSameAt(const Model& model, const Function& function, const std::string& domain,
                    int64_t version) {
  return std::ranges::all_of(function.body->NodesInOrder(), [&](const Node* node) {
    if (node->domain() != domain || model.callee(*node) != nullptr) return true;
    const std::optional<Schema> own = Schema::Of(*node);
    const std::optional<Schema> other = Schema::Find(node->op_type(), version, domain);
    return own && other && own->since_version() == other->since_version();
  });
}

// libonnx adds no imports to the model, and skips a function whose versions differ from its.
absl::Status AgreeOnImports(Model& model, Function& function) {
  if (function.body->opset() != 0) model.ImportDefaultDomain();
  OpsetImports& imports = *model.header().mutable_opset_import();
  for (onnx::OperatorSetIdProto& import : *function.header.mutable_opset_import()) {
    if (IsDefaultDomain(import.domain())) {
      import.set_version(model.opset());
      continue;
    }
    const auto known =
        std::ranges::find(imports, import.domain(), &onnx::OperatorSetIdProto::domain);
    if (known == imports.end()) {
      *imports.Add() = import;
    } else if (known->version() != import.version()) {
      if (!MeansTheSameAt(model, function, import.domain(), known->version())) {
        return Error(Reason::kCannotConvert, "the function ", Quote(function.header.name()),
                     " was written for version ", import.version(), " of ", Quote(import.domain()),
                     ", and may compute something else at the model's version ", known->version(),
                     ".\nExport both with one version of that domain.");
      }
      import.set_version(known->version());
    }
  }
  return absl::OkStatus();
}

// Once inlined, an output needs a node that makes it under the caller's name.
void CopyReturnedInputs(Function& function, Analysis& analysis) {
  Graph& body = *function.body;
  const std::vector<Value*> outputs = body.outputs();
  if (std::ranges::none_of(outputs, &Value::is_input)) return;
  Builder builder(analysis, body, nullptr);
  body.UndeclareIf(Role::kOutput, [](const Declaration&) { return true; });
  for (Value* output : outputs) {
    Value* returned =
        output->is_input() ? builder.NamedOp(output->name(), "Identity", {output}) : output;
    body.Declare(Role::kOutput, *returned, {});
  }
}

}  // namespace

absl::Status InlineCalls(Model& model, EditContext& context) {
  if (model.functions().empty()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const uint64_t nodes, CountInlinedNodes(model));
  if (nodes > kMaxInlinedNodes) {
    return Error(Reason::kLimitExceeded, "inlining would give ", nodes,
                 " nodes, more than the limit of ", kMaxInlinedNodes, ".");
  }
  if (!model.training().empty()) {
    return Error(Reason::kCannotConvert, "functions cannot be inlined into training graphs.");
  }
  Analysis analysis(model, context.reader());
  absl::flat_hash_set<std::string> function_domains;
  for (const auto& function : model.functions()) {
    function_domains.insert(function->header.domain());
    ABSL_RETURN_IF_ERROR(AgreeOnImports(model, *function));
    CopyReturnedInputs(*function, analysis);
  }
  context.Count("functions_inlined", model.functions().size());
  ABSL_ASSIGN_OR_RETURN(model, WithFunctionsInlined(model));

  // The imports that served only to call the functions go with them.
  for (const Node& node : model.AllNodes()) function_domains.erase(node.domain());
  model.ImportDefaultDomain();
  google::protobuf::erase_if(*model.header().mutable_opset_import(), [&](const auto& import) {
    return !IsDefaultDomain(import.domain()) && function_domains.contains(import.domain());
  });
  return absl::OkStatus();
}

}  // namespace onnxmill
