// What the passes that are sets of rules share. Each gives its descriptor an `add_rules`.

#pragma once

#include <span>

#include "engine/analysis/parameters.h"  // IWYU pragma: export
#include "engine/operators/traits.h"     // IWYU pragma: export
#include "engine/rewrite/rewriter.h"     // IWYU pragma: export
#include "passes/pass.h"                 // IWYU pragma: export

namespace onnxmill {

// The options for the rewriter's limits.
OptionDescriptor MaxGrowthOption();
OptionDescriptor MaxFoldSizeOption();
OptionDescriptor MaxRoundsOption();
OptionDescriptor TrustDimNamesOption();

// Applies the rules of all of `passes` together.
absl::Status RunRuleSets(std::span<const PassDescriptor> passes, Model& model,
                         PassContext& context);

}  // namespace onnxmill
