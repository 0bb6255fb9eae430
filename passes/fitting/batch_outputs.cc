// Gives a model's outputs the batch where a caller expects it: the result for a batch is those of
// its rows, one after the other.

#include <algorithm>

#include "base/text.h"
#include "engine/analysis/parameters.h"
#include "passes/fitting/batch_tracer.h"
#include "passes/fitting/equal_rows.h"

namespace onnxmill {
namespace {

// The value that has the first column of what `use` reads, as its own first. Null if there is none.
const Value* WithTheFirstColumn(const Use& use, const Analysis& analysis) {
  const Node& node = *use.node;
  bool keeps_it =
      use.index == 0 && (Has(node, kCasts | kReshapes) || node.is("Identity") || node.is("Split"));
  if (node.is("Gather") && use.index == 0) {
    const Ints columns = analysis.Of(node.optional_input(1)).ints().value_or(Ints());
    keeps_it = !columns.empty() && columns.front() == 0;
  } else if (const auto cuts =
                 node.is("Slice") && use.index == 0 ? CutsOf(node, analysis) : std::nullopt) {
    keeps_it = std::ranges::all_of(*cuts, [](const SliceAxis& it) { return it.start == 0; });
  }
  return keeps_it || node.is("Concat") ? node.optional_output(0) : nullptr;
}

// Whether an output has the first column of `list`, which has the row of each detection.
bool AnOutputNamesTheRows(const Value& list, const Analysis& analysis) {
  ValueSet seen;
  for (std::vector<const Value*> pending = {&list}; !pending.empty();) {
    const Value& value = *pending.back();
    pending.pop_back();
    if (value.is_output()) return true;
    for (const Use& use : value.uses()) {
      const Value* next = WithTheFirstColumn(use, analysis);
      if (next != nullptr && seen.insert(next).second) pending.push_back(next);
    }
  }
  return false;
}

absl::Status CannotStack(const Value& output, std::string_view why) {
  return Error(Reason::kCannotConvert, "the output ", Quote(output.name()), " ", why,
               ".\nDrop it with extract, or export the model with a dynamic batch.");
}

}  // namespace

std::optional<BatchPlace> BatchTracer::PlaceForCallers(const Value& output, int64_t axis) const {
  const std::optional<BatchPlace> own = PlaceOf(&output);
  const std::optional<Dims>& dims = analysis_.Of(&output).dims;
  if (!dims || (own && IsAlone(*dims, *own))) return std::nullopt;
  if (axis < std::ssize(*dims) && IsAlone(*dims, {axis})) return BatchPlace{axis};
  if (!own) return std::nullopt;
  // A batch that shares its axis goes to one of its own size, which a Reshape has left beside it.
  for (const BatchPlace& place : PlacesFor(output)) {
    if (IsAlone(*dims, place)) return place;
  }
  return has_moved_ && CanMove(output, {axis}) ? std::optional(BatchPlace{axis}) : std::nullopt;
}

absl::Status BatchTracer::SettleOutputs(const Graph& graph, int64_t axis) {
  absl::flat_hash_map<const Value*, BatchPlace> settled;
  for (Value* output : graph.outputs()) {
    const std::optional<BatchPlace> own = PlaceOf(output);
    if (own && own->list != nullptr) {
      has_lists_ = true;
      if (AnOutputNamesTheRows(*own->list, analysis_)) continue;
      return CannotStack(*output,
                         "would list the detections of all rows, and none says whose each is");
    }
    if (output->is_input() || settled.contains(output)) continue;
    const std::optional<BatchPlace> place = PlaceForCallers(*output, axis);
    // Sizes stay those of the fixed batch, so the batch's own would be wrong in each row.
    const bool is_a_size = analysis_.Of(output).content.has_value();
    if (!own && from_batch_size_.contains(output) && (!place || is_a_size)) {
      return CannotStack(*output,
                         "follows from the inputs' sizes, and has no row for each of theirs");
    }
    std::optional<Change> change;
    if (place && output->producer() != nullptr) {
      ABSL_ASSIGN_OR_RETURN(change, Bringing(*output->producer(), *output, *place));
    } else if (place && output->initializer() &&
               HasEqualRows(*output, *place, editor_.size(), analysis_)) {
      change = editor_.Spreading(*analysis_.Of(output).rank(), *place, editor_.size());
    }
    if (!change) continue;
    editor_.ChangeOutput(*output, *change);
    settled.emplace(output, *place);
  }
  for (const auto& [output, place] : settled) Set(*output, place);
  return absl::OkStatus();
}

}  // namespace onnxmill
