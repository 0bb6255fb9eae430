// The rules of the passes that `simplify` is made of. Each is in the file of its name.

#pragma once

#include "passes/simplify/rewriter.h"  // IWYU pragma: export

namespace onnxmill {

void LiftConstants(Rewriter& rewriter);
void EliminateNoOps(Rewriter& rewriter);
void InlineBranches(Rewriter& rewriter);
void ResolveShapes(Rewriter& rewriter);
void EliminateCommonSubexpressions(Rewriter& rewriter);
void FoldConstants(Rewriter& rewriter);
void FuseRuns(Rewriter& rewriter);
void FusePads(Rewriter& rewriter);
void FuseDecomposed(Rewriter& rewriter);
void FuseGemm(Rewriter& rewriter);
void FuseIntoWeights(Rewriter& rewriter);
void EliminateDuplicateInitializers(Rewriter& rewriter);

OptionDescriptor MaxFoldSizeOption();

}  // namespace onnxmill
