// Puts one operator in the place of each attention that is spelled out.
//
//   MatMul(Softmax(MatMul(q, k') * scale + mask), v)  ->  Attention(q, k, v, mask)

#include <algorithm>
#include <utility>

#include "passes/attention/attention_writer.h"
#include "passes/attention/early_shapes.h"
#include "passes/attention/mask.h"
#include "passes/attention/rotary.h"
#include "passes/simplify/simplify.h"
#include "passes/versions/versions.h"

namespace onnxmill {
namespace {

constexpr int64_t kAttentionOpset = 23;
// From this one on, a Softmax is over one axis.
constexpr int64_t kOpsetBesideMultiHead = 13;

absl::Status FuseAround(Node& softmax, AttentionForm form, Analysis& analysis, SizeLists& sizes,
                        EditContext& context) {
  ABSL_ASSIGN_OR_RETURN(const Scores scores, FindScoresAround(softmax, analysis));
  if (!CanWriteMask(scores, analysis)) {
    return Error(Reason::kCannotConvert,
                 "its mask has a rank that is not known, or is the same for all keys");
  }
  // With grouped queries, ONNX Runtime 1.24 refuses a mask for each head.
  const bool groups = form == AttentionForm::kStandard && IsMaskOneForAllHeads(scores, analysis);
  ABSL_ASSIGN_OR_RETURN(const AttentionOperands operands, FindOperandsOf(scores, groups, analysis));
  WriteAttention(scores, operands, form, analysis, sizes);
  context.Count("attentions_fused");
  if (operands.cache) context.Note("with_a_cache");
  if (operands.keys.groups() < operands.queries.groups()) context.Note("with_grouped_queries");
  return absl::OkStatus();
}

absl::Status Tidy(Model& model, PassContext& context) {
  ABSL_RETURN_IF_ERROR(TrySimplify(model, context));
  ReadShapesEarly(model, context.reader());
  ABSL_RETURN_IF_ERROR(TrySimplify(model, context));
  return context.reader().status();
}

absl::Status FuseAll(Model& model, AttentionForm form, PassContext& context) {
  const bool is_standard = form == AttentionForm::kStandard;
  const int64_t opset = is_standard ? kAttentionOpset : kOpsetBesideMultiHead;
  ABSL_RETURN_IF_ERROR(InlineFunctions(model, context));
  if (model.opset() < opset) ABSL_RETURN_IF_ERROR(ConvertOpset(model, opset, context));
  ABSL_RETURN_IF_ERROR(Tidy(model, context));
  Analysis analysis = Analysis::OfModel(model, context.reader(), Hints::kLayouts);
  if (is_standard) ABSL_RETURN_IF_ERROR(FuseRotaryEmbeddings(model, analysis, context));
  SizeLists sizes;
  for (Node* node : model.graph().NodesInOrder()) {
    if (node->is_removed() || !node->is("Softmax")) continue;
    const absl::Status status = FuseAround(*node, form, analysis, sizes, context);
    if (HasReason(status, Reason::kCannotConvert)) {
      context.NoteNearMiss("attentions_fused", status.message(), *node);
    } else {
      ABSL_RETURN_IF_ERROR(status);
    }
  }
  return context.reader().status();
}

// It works on a copy, so that a model with nothing to fuse keeps its opset and its nodes.
absl::Status FuseAttention(Model& model, PassContext& context) {
  if (std::ranges::none_of(model.AllNodes(), [](const Node& it) { return it.is("Softmax"); })) {
    return absl::OkStatus();
  }
  const bool is_standard = context.options().String("target") == "standard";
  Model trial = model.Clone();
  PassContext aside = context.Aside();
  ABSL_RETURN_IF_ERROR(
      FuseAll(trial, is_standard ? AttentionForm::kStandard : AttentionForm::kMultiHead, aside));
  context.near_misses() = aside.near_misses();
  if (aside.counter("attentions_fused") == 0) {
    context.Warn("found no attention to fuse. The report says why each Softmax stays.");
    return absl::OkStatus();
  }
  for (const auto& [counter, count] : aside.outcome().counters) context.Count(counter, count);
  for (const std::string& warning : aside.outcome().warnings) context.Warn(warning);
  ABSL_RETURN_IF_ERROR(Tidy(trial, context));
  model = std::move(trial);
  return absl::OkStatus();
}

}  // namespace

PassDescriptor FuseAttentionPass() {
  return {
      .name = "fuse_attention",
      .summary = "Turn spelled-out attention into Attention and RotaryEmbedding.",
      .details =
          "It starts from each Softmax between two MatMuls, in float32 or float16, and takes in "
          "scales, masks, added biases, a cache and repeated keys and values. Inputs and outputs "
          "stay as they are. If it fuses any, it also inlines functions, raises the opset to 23 "
          "and simplifies. The report says why each other Softmax stays. Axes of the inputs that "
          "have one name count as one size. ONNX Runtime's Attention refuses a run with no query "
          "or no key, and one in which only some inputs have a batch of 1.",
      .options = {{.key = "target",
                   .type = OptionType::kString,
                   .summary = "standard, or onnxruntime for its MultiHeadAttention, which needs "
                              "only opset 13. Keys and values are then repeated for each head, "
                              "and rotary embeddings stay spelled out.",
                   .default_value = "standard",
                   .choices = {"standard", "onnxruntime"}}},
      .reads_weights = true,
      .run = FuseAttention,
  };
}

}  // namespace onnxmill
