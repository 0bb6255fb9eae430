// Moves a model to another version of the default domain, up or down, computing the same.

#include <algorithm>

#include "engine/analysis/analysis.h"
#include "engine/ir/opsets.h"
#include "engine/onnx/call_onnx_api.h"
#include "engine/onnx/checker.h"
#include "engine/rewrite/input_repairs.h"
#include "passes/versions/opset_converter.h"
#include "passes/versions/versions.h"

namespace onnxmill {
namespace {

// The oldest that runtimes still run.
constexpr int64_t kOldestTarget = 7;

bool OmitsAnArgument(const Node& node) {
  const Function* function = node.graph().model().callee(node);
  return function != nullptr &&
         (node.inputs().size() < function->body->declarations(Role::kInput).size() ||
          std::ranges::count(node.inputs(), nullptr) > 0);
}

// A function's types, attributes and omitted inputs are known only at a call. If its conversion
// depends on them, it has to be inlined; a trial on a copy tells.
absl::StatusOr<bool> CanKeepFunctions(const Model& model, int64_t version, PassContext& context) {
  if (model.functions().empty()) return true;
  for (const Node& node : model.AllNodes()) {
    if (OmitsAnArgument(node)) return false;
  }
  Model trial = model.Clone();
  EditContext unreported(context.execution(), context.spill());
  const bool converts = ConvertFunctions(trial, version, unreported).ok();
  ABSL_RETURN_IF_ERROR(unreported.reader().status());
  return converts;
}

absl::Status ApplyRules(Model& model, int64_t version, PassContext& context) {
  ABSL_ASSIGN_OR_RETURN(const bool keeps_functions, CanKeepFunctions(model, version, context));
  if (!keeps_functions) {
    context.Warn(
        "the functions were inlined: how to convert them depends on where they are called.");
    ABSL_RETURN_IF_ERROR(InlineFunctions(model, context));
  }
  if (version > model.opset()) RaiseIrVersion(model, IrVersionOfOpset(version), context);
  ABSL_RETURN_IF_ERROR(ConvertFunctions(model, version, context));
  ABSL_RETURN_IF_ERROR(ConvertMainGraph(model, version, context));
  context.Count("opset_changed");
  return absl::OkStatus();
}

// An operator that is not known passes through. But here it is most likely one that ONNX has added.
absl::Status CheckHasNoNewOperator(const Model& model, PassContext& context) {
  const Analysis analysis(model, context.reader());
  for (const Node& node : model.AllNodes()) {
    if (!IsDefaultDomain(node.domain()) || model.callee(node) != nullptr ||
        analysis.SignatureOf(node) != nullptr) {
      continue;
    }
    return Error(Reason::kCannotConvert, node.Describe(), " cannot go below opset ", model.opset(),
                 ": the operator is newer than this release.\nExport the model at the opset that "
                 "you need.");
  }
  return absl::OkStatus();
}

// The rules see to meaning. Whether the target has a node's types is the checker's to say. The
// original is checked only if there are faults to account for.
absl::Status CheckResult(Model& model, OnnxCopy& original, PassContext& context) {
  ABSL_ASSIGN_OR_RETURN(Findings after, Examine(model));
  if (after.faults.empty()) {
    context.NoteProvedValid();
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(Model unconverted, original.Restore(original.proto()));
  // Another opset's inference may see that a record was wrong all along.
  EditContext unreported(context.execution(), context.spill());
  CorrectRecords(unconverted, unreported);
  ABSL_RETURN_IF_ERROR(unreported.reader().status());
  ABSL_ASSIGN_OR_RETURN(const Findings before, Examine(unconverted));
  if (unreported.outcome().changed || !before.faults.empty()) {
    CorrectRecords(model, context);
    ABSL_ASSIGN_OR_RETURN(after, Examine(model));
  }
  const Fault* fault = NewFault(before, after);
  if (fault == nullptr) return absl::OkStatus();
  return Error(Reason::kCannotConvert, "opset ", model.opset(),
               " cannot express this: ", fault->message);
}

}  // namespace

absl::Status ConvertOpset(Model& model, int64_t version, PassContext& context) {
  const int newest = KnownOnnxVersions().max_opset;
  const int64_t from = model.opset();
  if (from == 0 || from == version) return absl::OkStatus();
  if (version < kOldestTarget || version > newest) {
    return Error(Reason::kCannotConvert, "opset ", version, " cannot be reached from opset ", from,
                 ": the known opsets end at ", newest, ", and the oldest target is ", kOldestTarget,
                 ".");
  }
  if (!model.training().empty()) {
    return Error(Reason::kCannotConvert, "the opset of training graphs cannot be converted.");
  }
  if (from > newest) ABSL_RETURN_IF_ERROR(CheckHasNoNewOperator(model, context));
  return CallOnnxApi(model, [&](OnnxCopy& original) -> absl::Status {
    ABSL_RETURN_IF_ERROR(ApplyRules(model, version, context));
    return CheckResult(model, original, context);
  });
}

PassDescriptor ConvertOpsetPass() {
  return {
      .name = "convert_opset",
      .summary = "Convert to another opset, up or down, computing the same.",
      .details =
          "An operator that the target lacks is written out in simpler ones. What cannot be "
          "converted is refused, naming the node; what differs only for empty tensors or in one "
          "runtime gets a warning. The IR version rises "
          "as far as the opset needs. Operators that ONNX does not know pass through, as does "
          "a model that does not import the default domain. Functions stay functions unless "
          "their conversion depends on the caller; then all are inlined. It does not know which "
          "kernels a runtime has: ONNX Runtime lacks a few at opset 22 and later.",
      .options = {{.key = "version",
                   .type = OptionType::kInt,
                   .summary = "The opset, from 7 on.",
                   .required = true}},
      .run =
          [](Model& model, PassContext& context) {
            return ConvertOpset(model, context.options().Int("version"), context);
          },
  };
}

}  // namespace onnxmill
