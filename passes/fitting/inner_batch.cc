#include "passes/fitting/inner_batch.h"

#include <algorithm>

#include "base/error.h"
#include "engine/analysis/analysis.h"
#include "engine/ir/types.h"
#include "engine/operators/traits.h"

namespace onnxmill {
namespace {

// A prime that no layer has as a size, so the batch shows in every size that it goes into.
constexpr int64_t kTellingBatch = 1'009;

// The last of several axes holds features. A Reshape to [1, -1] puts the rows there.
bool MayHaveTheBatch(const Facts& facts, DimAlgebra& algebra) {
  if (!facts.dims) return true;
  const auto axes = std::span(*facts.dims).first(facts.dims->size() - (facts.rank() > 1 ? 1 : 0));
  return std::ranges::any_of(axes, [&](Dim it) {
    return !it.is_number() || algebra.Quotient(it, kTellingBatch).has_value();
  });
}

bool FixesTheBatch(const Node& node, const Analysis& analysis) {
  const Facts& input = analysis.Of(node.optional_input(0));
  if (TraitsOf(node).weight == WeightUse::kRecurrent) {
    const int64_t axis = node.Int("layout", 0) == 0 ? 1 : 0;
    return input.size(axis) == kTellingBatch &&
           analysis.Of(node.optional_input(5)).size(axis).value_or(kTellingBatch) != kTellingBatch;
  }
  const bool has_batch = input.dims && std::ranges::count(*input.dims, Dim(kTellingBatch)) > 0;
  const bool is_told_its_sizes =
      (node.is("Reshape") && analysis.Of(node.optional_input(1)).content) || node.is("Resize");
  const Facts& result = analysis.Of(node.optional_output(0));
  // A shape that is computed from the batch may well put that last.
  const bool is_last = result.size(-1) == kTellingBatch && node.is("Reshape") &&
                       (!node.inputs()[1]->is_constant() || input.size(-1) == kTellingBatch);
  return has_batch && is_told_its_sizes && !is_last && !MayHaveTheBatch(result, analysis.algebra());
}

}  // namespace

absl::Status CheckTakesAnyBatch(const Model& model, const std::map<std::string, int64_t>& axes,
                                ConstantReader& reader) {
  Model sized = model.Clone();
  const size_t rejected = Analysis::OfModel(sized, reader).rejected().size();
  for (Declaration& input : sized.graph().declarations(Role::kInput)) {
    const auto axis = axes.find(input.value->name());
    if (axis == axes.end()) continue;
    MutableShape(*input.proto.mutable_type())
        ->mutable_dim(static_cast<int>(axis->second))
        ->set_dim_value(kTellingBatch);
  }
  const Analysis analysis = Analysis::OfModel(sized, reader);
  for (const Node* node : sized.graph().NodesInOrder()) {
    // A branch may be there for a batch of 1 alone.
    if (node->graph().parent() != nullptr) continue;
    const bool is_rejected = rejected == 0 && std::ranges::count(analysis.rejected(), node) > 0;
    if (!is_rejected && !FixesTheBatch(*node, analysis)) continue;
    return Error(Reason::kCannotConvert, "the inputs have a dynamic batch, and ", node->Describe(),
                 " has a fixed one.\nGive the inputs that size with fix_shapes first.");
  }
  return absl::OkStatus();
}

}  // namespace onnxmill
