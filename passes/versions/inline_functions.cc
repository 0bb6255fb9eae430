// Replaces each call of one of the model's own functions with the function's body.

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "base/text.h"
#include "passes/bridge/inliner.h"
#include "passes/ir/calls.h"
#include "passes/versions/opset_converter.h"
#include "passes/versions/versions.h"

namespace onnxmill {
namespace {

// The result is held in memory several times over, at about 2 KiB a node in all.
constexpr uint64_t kMaxInlinedNodes = 1'000'000;

// libonnx adds no imports to the model, and skips a function whose versions differ from its.
absl::Status AgreeOnImports(Model& model, Function& function, PassContext& context) {
  if (function.body->opset() != 0) {
    model.ImportDefaultDomain();
    ABSL_RETURN_IF_ERROR(ConvertGraphs(*function.body, model.opset(), ValueTypes(), context));
  }
  OpsetImports& imports = *model.header().mutable_opset_import();
  for (onnx::OperatorSetIdProto& import : *function.header.mutable_opset_import()) {
    if (IsDefaultDomain(import.domain())) continue;
    const auto known =
        std::ranges::find(imports, import.domain(), &onnx::OperatorSetIdProto::domain);
    if (known == imports.end()) {
      *imports.Add() = import;
    } else if (known->version() != import.version()) {
      context.Warn(absl::StrCat("the function ", Quote(function.header.name()),
                                " was written for version ", import.version(), " of ",
                                Quote(import.domain()), ", and now runs at the model's version ",
                                known->version(), "."));
      import.set_version(known->version());
    }
  }
  return absl::OkStatus();
}

// Once inlined, an output needs a node that makes it under the caller's name.
void CopyReturnedInputs(Function& function) {
  Graph& body = *function.body;
  const std::vector<Value*> outputs = body.outputs();
  if (std::ranges::none_of(outputs, &Value::is_input)) return;
  body.model().ImportDefaultDomain();
  if (body.opset() == 0) function.header.add_opset_import()->set_version(body.model().opset());
  body.UndeclareIf(Role::kOutput, [](const Declaration&) { return true; });
  for (Value* output : outputs) {
    Value* returned = output->is_input() ? &body.NewValue(output->name()) : output;
    if (returned != output) body.InsertNode(nullptr, "Identity", {output}, {returned});
    body.Declare(Role::kOutput, *returned, {});
  }
}

}  // namespace

absl::Status InlineFunctions(Model& model, PassContext& context) {
  if (model.functions().empty()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const uint64_t nodes, CountInlinedNodes(model));
  if (nodes > kMaxInlinedNodes) {
    return Error(Reason::kLimitExceeded, "inlining would give ", nodes,
                 " nodes, more than the limit of ", kMaxInlinedNodes, ".");
  }
  if (!model.training().empty()) {
    return Error(Reason::kCannotConvert, "functions cannot be inlined into training graphs.");
  }
  absl::flat_hash_set<std::string> function_domains;
  for (const auto& function : model.functions()) {
    function_domains.insert(function->header.domain());
    ABSL_RETURN_IF_ERROR(AgreeOnImports(model, *function, context));
    CopyReturnedInputs(*function);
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

PassDescriptor InlineFunctionsPass() {
  return {
      .name = "inline_functions",
      .summary = "Replace each call of one of the model's own functions with its body.",
      .details =
          "Attribute defaults apply, and the functions' imports move to the model. It refuses "
          "if the result would have more than 1,000,000 nodes.",
      .run = InlineFunctions,
  };
}

}  // namespace onnxmill
