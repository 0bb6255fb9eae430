#include "engine/onnx/checker.h"

#include <algorithm>
#include <exception>
#include <new>
#include <unordered_map>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "engine/onnx/call_onnx_api.h"
#include "engine/onnx/exceptions.h"
#include "engine/onnx/guarded_schemas.h"
#include "engine/onnx/messages.h"
#include "engine/onnx/newer_opsets.h"
#include "engine/onnx/run_inference.h"
#include "engine/onnx/schemas.h"
#include "onnx/checker.h"

namespace onnxmill {
namespace {

constexpr std::string_view kOperatorKind = "operator ";

// The rules on the model's own fields, which libonnx applies only along with its own schemas.
void CheckHeader(const Model& model) {
  onnx::ModelProto shell = model.header();
  shell.mutable_graph()->set_name("empty");
  StampAsOlder(shell, kNewestOpset);
  onnx::checker::check_model(shell);
}

void CheckStructure(const onnx::ModelProto& proto, GuardedSchemas::Mode mode) {
  std::unordered_map<std::string, int> imports;
  for (const auto& import : proto.opset_import()) {
    imports[import.domain()] = static_cast<int>(import.version());
  }
  if (imports.empty()) imports[""] = 1;

  const GuardedSchemas schemas(proto, mode);
  onnx::checker::CheckerContext context;
  context.set_ir_version(static_cast<int>(proto.ir_version()));
  context.set_opset_imports(std::move(imports));
  context.set_schema_registry(&schemas);
  // Only the main graph has to give types for its inputs and outputs.
  context.set_is_main_graph(mode != GuardedSchemas::Mode::kAllOpaque);
  const onnx::checker::LexicalScopeContext scope;
  onnx::checker::check_graph(proto.graph(), context, scope);
  if (proto.ir_version() >= 8) onnx::checker::check_model_local_functions(proto, context, scope);
}

// Strict inference lists its errors, each on a line that begins "(op_type:Add, node name: ...".
void AddInferenceFaults(std::string_view errors, std::vector<Fault>& faults) {
  static constexpr std::string_view kStart = "(op_type:";
  const size_t first = errors.find(kStart);
  if (first == std::string_view::npos) return faults.push_back({"inference", InPlainWords(errors)});
  errors.remove_prefix(first + kStart.size());
  for (const std::string_view error : absl::StrSplit(errors, absl::StrCat("\n", kStart))) {
    // A record stays as wrong as it was when another node comes to make its value.
    const bool is_of_a_record =
        absl::StrContains(error, "Inferred shape and existing shape differ");
    faults.push_back({is_of_a_record
                          ? "record"
                          : absl::StrCat(kOperatorKind, error.substr(0, error.find_first_of(",)"))),
                      InPlainWords(absl::StrCat(kStart, error))});
  }
}

}  // namespace

absl::StatusOr<std::vector<Fault>> FindFaults(const Model& model) {
  static constexpr InferenceOptions kStrict = {.strict = true, .forgets_disputes = false};
  std::vector<Fault> faults;
  for (const std::string& flaw : model.flaws()) faults.push_back({"flaw", flaw + "."});
  if (const auto error = ThrownBy([&] { CheckHeader(model); })) {
    faults.push_back({"header", InPlainWords(*error)});
  }
  bool is_valid = false;
  ABSL_RETURN_IF_ERROR(CallOnnxApi(model, [&](OnnxCopy& copy) {
    is_valid = !ThrownBy([&] {
      CheckStructure(copy.proto(), GuardedSchemas::Mode::kFast);
      RunInference(copy.proto(), kStrict, Verification::kDone);
    });
    return absl::OkStatus();
  }));
  if (is_valid) return faults;

  // The checker stops at its first fault, so look at the model from three sides.
  ABSL_RETURN_IF_ERROR(CallOnnxApi(model, [&](OnnxCopy& copy) {
    onnx::ModelProto& proto = copy.proto();
    const auto structure = ThrownBy([&] { CheckStructure(proto, GuardedSchemas::Mode::kFast); });
    if (structure) faults.push_back({"structure", InPlainWords(*structure)});

    proto.mutable_graph()->set_name("main");
    const auto scopes = ThrownBy([&] { CheckStructure(proto, GuardedSchemas::Mode::kAllOpaque); });
    if (scopes) faults.push_back({"scopes", InPlainWords(*scopes)});

    if (const auto errors =
            ThrownBy([&] { RunInference(proto, kStrict, Verification::kEachNode); })) {
      AddInferenceFaults(*errors, faults);
    }
    return absl::OkStatus();
  }));
  return faults;
}

absl::StatusOr<Findings> Examine(const Model& model) {
  Findings findings;
  ABSL_ASSIGN_OR_RETURN(findings.faults, FindFaults(model));
  if (findings.faults.empty()) return findings;
  for (const Node& node : model.AllNodes()) {
    const std::optional<Schema> schema = Schema::Of(node);
    findings.versions[absl::StrCat(kOperatorKind, node.op_type())] =
        schema ? schema->since_version() : 0;
  }
  return findings;
}

const Fault* NewFault(const Findings& before, const Findings& after) {
  absl::flat_hash_map<std::string_view, int> unmatched;
  for (const Fault& fault : before.faults) ++unmatched[fault.kind];
  std::vector<const Fault*> added;
  for (const Fault& fault : after.faults) {
    if (--unmatched[fault.kind] < 0) added.push_back(&fault);
  }
  const bool repaired =
      std::ranges::any_of(unmatched, [](const auto& kind) { return kind.second > 0; });
  for (const Fault* fault : added) {
    const auto now = after.versions.find(fault->kind);
    const auto then = before.versions.find(fault->kind);
    const bool has_new_operator = now != after.versions.end() &&
                                  (then == before.versions.end() || then->second != now->second);
    if (!repaired || has_new_operator) return fault;
  }
  return nullptr;
}

std::string Summarize(std::span<const Fault> faults) {
  const std::string& first = faults.front().message;
  const size_t others = faults.size() - std::ranges::count(faults, first, &Fault::message);
  return others == 0 ? first : absl::StrCat(first, " (and ", Plural(others, "more fault"), ")");
}

}  // namespace onnxmill
