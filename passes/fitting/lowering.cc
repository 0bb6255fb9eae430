#include "passes/fitting/lowering.h"

#include <algorithm>

#include "engine/onnx/definitions.h"
#include "engine/onnx/schemas.h"
#include "engine/operators/traits.h"
#include "engine/rewrite/decomposition.h"

namespace onnxmill {
namespace {

// No rule or definition leads back to itself. This is in case a later ONNX has one that does.
constexpr int kMaxLoweringDepth = 16;

// Why ONNX gave no definition of the node.
absl::Status WithoutDefinition(const Node& node) {
  const std::optional<int64_t> first = FirstOpsetWithDefinition(node);
  if (!first) return Error(Reason::kCannotConvert, "there is no simpler way to write it");
  if (*first <= node.graph().opset()) {
    return Error(Reason::kCannotConvert,
                 "ONNX's definition does not cover its attributes or types");
  }
  return Error(Reason::kCannotConvert, "ONNX defines it only from opset ", *first,
               ", so put convert_opset(version=", *first, ") first");
}

}  // namespace

absl::StatusOr<int64_t> Lowering::Lower(Node& node) {
  const std::string type = node.full_type();
  const std::string name = node.name().empty() && node.optional_output(0) != nullptr
                               ? node.output()->name()
                               : node.name();
  // ONNX Runtime then rounds the activations, as the result no longer does.
  if (Has(node, kRestoresWeight) && node.Int("accuracy_level", 0) > 1) {
    context_.NoteRounding(Rounding::kInt8);
  }
  standing_.clear();
  const absl::Status status = Dissolve(node) ? absl::OkStatus() : Settle(node, 0);
  if (HasReason(status, Reason::kCannotConvert)) {
    remains_[{type, std::string(status.message())}].push_back(name);
  } else {
    ABSL_RETURN_IF_ERROR(status);
  }
  context_.Count("nodes_lowered");
  return std::ranges::count(standing_, false, &Node::is_removed) - 1;
}

absl::Status Lowering::Settle(Node& node, int depth) {
  if (!filter_.RulesOut(node)) {
    standing_.push_back(&node);
    return absl::OkStatus();
  }
  const std::string type = node.full_type();
  absl::StatusOr<std::vector<Node*>> parts =
      depth < kMaxLoweringDepth ? WriteOut(node)
                                : Error(Reason::kCannotConvert, "its definitions do not end");
  if (depth > 0 && HasReason(parts.status(), Reason::kCannotConvert)) {
    return Error(Reason::kCannotConvert, "it takes ", type, ", which is ruled out too; ",
                 parts.status().message());
  }
  ABSL_RETURN_IF_ERROR(parts.status());
  for (Node* part : *parts) {
    if (part->is_removed()) continue;
    ABSL_RETURN_IF_ERROR(Fold(*part));
    if (!part->is_removed() && !Dissolve(*part)) ABSL_RETURN_IF_ERROR(Settle(*part, depth + 1));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Node*>> Lowering::WriteOut(Node& node) {
  const std::vector<Value*> read = ReadBy(node);
  absl::StatusOr<std::vector<Node*>> parts =
      HasDecomposition(node) ? ByRule(node) : ByDefinition(node);
  ABSL_RETURN_IF_ERROR(parts.status());
  Builder(analysis_, node.graph(), nullptr).Release(read);
  return parts;
}

absl::StatusOr<std::vector<Node*>> Lowering::ByRule(Node& node) {
  const bool is_standard = Schema::Of(node).has_value();
  if (is_standard && !analysis_.IsSound(node) && node.header().device_configurations().empty()) {
    return Error(Reason::kCannotConvert, "it does not suit its inputs");
  }
  NodeBuilder builder(analysis_, node);
  if (const absl::Status refusal = Decompose(builder); !refusal.ok()) {
    for (const Node* unread : builder.added()) builder.Release({unread->optional_output(0)});
    absl::StatusOr<std::vector<Node*>> parts = ByDefinition(node);
    return HasReason(parts.status(), Reason::kCannotConvert) ? refusal : parts;
  }
  std::vector<Node*> parts = builder.added();
  parts.push_back(&node);
  for (Node* part : parts) {
    analysis_.Infer(*part);
    if (analysis_.IsSound(*part) || !IsDefaultDomain(part->domain()) ||
        !part->header().device_configurations().empty()) {
      continue;
    }
    return Error(Reason::kCannotConvert, "it takes a ", part->op_type(), " that opset ",
                 builder.opset(), " lacks for its types; try convert_opset first");
  }
  return parts;
}

absl::StatusOr<std::vector<Node*>> Lowering::ByDefinition(Node& node) {
  NodeBuilder builder(analysis_, node);
  ABSL_ASSIGN_OR_RETURN(std::optional<std::vector<Node*>> parts, InlineDefinition(builder));
  if (!parts) return WithoutDefinition(node);
  for (Node* part : *parts) {
    if (part->is_removed() || &part->graph() == &builder.graph()) continue;
    analysis_.Enter(part->graph());
    analysis_.Infer(*part);
  }
  return *std::move(parts);
}

bool Lowering::Dissolve(Node& node) {
  NodeBuilder b(analysis_, node);
  Value* output = node.optional_output(0);
  if (output == nullptr) return false;
  if (node.is("CastLike") && !Decompose(b).ok()) return false;
  const bool is_idle_cast =
      node.is("Cast") && b.result().type && b.result().type == b.facts(b.input(0)).type;
  if ((node.is("Identity") && b.input(0) != nullptr) || is_idle_cast) {
    // The node that now makes the value answers to the same name.
    Node* maker = b.input(0)->producer();
    const bool inherits =
        maker != nullptr && maker->name().empty() && &maker->graph() == &node.graph();
    if (inherits && b.input(0)->uses().size() == 1 && !b.liveness().IsPinned(*b.input(0))) {
      Value& between = *b.input(0);
      maker->header().set_name(node.name());
      node.graph().RemoveNode(node);
      between.DropValueInfo();
      maker->set_output(between.output_index(), output);
      return true;
    }
    b.Forward(b.input(0));
  } else if (node.is("Constant") && output->is_constant() && CanBeInitializer(*output)) {
    b.MakeConstant(*output, *output->constant());
    b.Remove(node);
  }
  return node.is_removed();
}

absl::Status Lowering::Fold(Node& node) {
  if (node.is("CastLike")) Dissolve(node);
  if (node.is_removed() || Has(node, kMarksQuantization)) return absl::OkStatus();
  Value* output = node.optional_output(0);
  if (output == nullptr || !CanBeInitializer(*output)) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(std::optional<Tensor> result, evaluator_.EvaluateIfSmall(node, analysis_));
  if (!result) return absl::OkStatus();
  NodeBuilder b(analysis_, node);
  b.MakeConstant(*output, *std::move(result));
  b.Remove(node);
  return absl::OkStatus();
}

}  // namespace onnxmill
