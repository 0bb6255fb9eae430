#include "passes/registry.h"

#include "passes/simplify/rule_sets.h"

// One line for each pass: the function in its file that returns its descriptor.
#define ONNXMILL_PASSES(PASS)              \
  PASS(OptimizePass)                       \
  PASS(CheckPass)                          \
  PASS(InferShapesPass)                    \
  PASS(FixShapesPass)                      \
  PASS(FixBatchSizeAsOnePass)              \
  PASS(CompressWeightsPass)                \
  PASS(CompressExactConstantsPass)         \
  PASS(ToFloat16Pass)                      \
  PASS(ToBfloat16Pass)                     \
  PASS(ToFloat32Pass)                      \
  PASS(QuantizeWeightsPass)                \
  PASS(QuantizeStaticPass)                 \
  PASS(QuantizeDynamicPass)                \
  PASS(QuantizeLayersPass)                 \
  PASS(ConvertOpsetPass)                   \
  PASS(InlineFunctionsPass)                \
  PASS(SetIrVersionPass)                   \
  PASS(LowerOperatorsPass)                 \
  PASS(ToInt32Pass)                        \
  PASS(MakeBatchDynamicPass)               \
  PASS(AddPreprocessingPass)               \
  PASS(FuseAttentionPass)                  \
  PASS(SimplifyPass)                       \
  ONNXMILL_RULE_SETS(PASS)                 \
  PASS(EliminateDeadNodesPass)             \
  PASS(EliminateUnusedInitializerPass)     \
  PASS(EliminateUnusedInputPass)           \
  PASS(EliminateUnusedOutputPass)          \
  PASS(EliminateUnusedValueInfoPass)       \
  PASS(EliminateUnusedProtosPass)          \
  PASS(IncludeInitializerToGraphInputPass) \
  PASS(RemoveInitializerFromInputPass)     \
  PASS(MakeConvBiasNameUniquePass)         \
  PASS(NameNodesPass)                      \
  PASS(RebuildModelPass)                   \
  PASS(StripDocStringsPass)                \
  PASS(SetMetadataPass)                    \
  PASS(RenamePass)                         \
  PASS(ExtractPass)                        \
  PASS(RemoveZipMapPass)                   \
  PASS(ConvertOnnxToMpsxPass)

namespace onnxmill {

// Those that simplify is made of, in the order in which it offers them a node: the cheapest way to
// be rid of one comes first.
#define ONNXMILL_RULE_SETS(PASS)           \
  PASS(LiftConstantsPass)                  \
  PASS(EliminateNoOpsPass)                 \
  PASS(InlineBranchesPass)                 \
  PASS(UnrollLoopsPass)                    \
  PASS(ResolveSequencesPass)               \
  PASS(ResolveShapesPass)                  \
  PASS(EliminateCommonSubexpressionsPass)  \
  PASS(FoldConstantsPass)                  \
  PASS(FuseRunsPass)                       \
  PASS(MoveTransposesPass)                 \
  PASS(FuseClipsPass)                      \
  PASS(FusePadsPass)                       \
  PASS(FuseDecomposedPass)                 \
  PASS(FuseGemmPass)                       \
  PASS(FusePreprocessingPass)              \
  PASS(FuseIntoWeightsPass)                \
  PASS(EliminateDuplicateInitializersPass) \
  PASS(ShareTransposedWeightsPass)

#define ONNXMILL_DECLARE(name) PassDescriptor name();
ONNXMILL_PASSES(ONNXMILL_DECLARE)

#define ONNXMILL_CALL(name) name(),

std::vector<PassDescriptor> RuleSetPasses() { return {ONNXMILL_RULE_SETS(ONNXMILL_CALL)}; }

std::vector<PassDescriptor> AllPasses() {
  std::vector<PassDescriptor> passes = {ONNXMILL_PASSES(ONNXMILL_CALL)};
  for (PassDescriptor& pass : passes) {
    if (pass.add_rules != nullptr) pass.run = std::bind_front(RunRuleSets, std::vector{pass});
  }
  return passes;
}

}  // namespace onnxmill
