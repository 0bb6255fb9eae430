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

bool HasTheBatch(Dim size, DimAlgebra& algebra) {
  return size != 0 && algebra.Quotient(size, kTellingBatch).has_value();
}

// Whether a node that is told the sizes of its result gives one that cannot follow the batch.
bool LosesTheBatch(const Dims& input, const Dims& result, DimAlgebra& algebra) {
  const auto has_it = [&](Dim it) { return HasTheBatch(it, algebra); };
  if (Numbers(result) && std::ranges::any_of(input, has_it) &&
      std::ranges::none_of(result, has_it)) {
    return true;
  }
  if (input.empty() || result.empty() || !has_it(input.front()) || !result.front().is_number() ||
      has_it(result.front())) {
    return false;
  }
  // Axes of size 1 may come before the batch. Any other size there merges rows.
  const auto first = std::ranges::find_if(result, [](Dim it) { return it != 1; });
  return first == result.end() || *first != input.front();
}

bool FixesTheBatch(const Node& node, const Analysis& analysis) {
  const Facts& input = analysis.Of(node.optional_input(0));
  if (TraitsOf(node).weight == WeightUse::kRecurrent) {
    const int64_t axis = node.Int("layout", 0) == 0 ? 1 : 0;
    return input.size(axis) == kTellingBatch &&
           analysis.Of(node.optional_input(5)).size(axis).value_or(kTellingBatch) != kTellingBatch;
  }
  if (node.is("Gather")) {
    const auto reads_values = [](const Use& it) { return !Has(*it.node, kReadsOnlyDims); };
    return input.size(node.Int("axis", 0)) == kTellingBatch && node.inputs().back() != nullptr &&
           node.inputs().back()->is_constant() && node.optional_output(0) != nullptr &&
           (node.output()->is_output() || std::ranges::any_of(node.output()->uses(), reads_values));
  }
  const bool is_told_its_sizes =
      (node.is("Reshape") && analysis.Of(node.optional_input(1)).content) || node.is("Flatten") ||
      node.is("Resize");
  const std::optional<Dims>& result = analysis.Of(node.optional_output(0)).dims;
  return is_told_its_sizes && input.dims && result &&
         LosesTheBatch(*input.dims, *result, analysis.algebra());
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
