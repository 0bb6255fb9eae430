// Gives a model's outputs the batch where a caller expects it: the result for a batch is those of
// its rows, one after the other.

#include <algorithm>

#include "base/text.h"
#include "engine/analysis/parameters.h"
#include "passes/fitting/batch_tracer.h"
#include "passes/fitting/equal_rows.h"

namespace onnxmill {
namespace {

// Whether `is_source` holds for the value, or for one that it is made from by uses that `follows`.
bool ComesFrom(const Value& value, absl::FunctionRef<bool(const Value&)> is_source,
               absl::FunctionRef<bool(const Node&, const Value&)> follows) {
  ValueSet seen;
  for (std::vector<const Value*> pending = {&value}; !pending.empty();) {
    const Value& next = *pending.back();
    pending.pop_back();
    if (is_source(next)) return true;
    if (next.producer() == nullptr) continue;
    for (const Value* input : ReadBy(*next.producer())) {
      if (input != nullptr && follows(*next.producer(), *input) && seen.insert(input).second) {
        pending.push_back(input);
      }
    }
  }
  return false;
}

// Whether the first column of `list`, which has the row of each detection, is moved into `output`.
bool NamesItsRows(const Value& output, const Value& list, const Analysis& analysis) {
  const auto keeps_first_column = [&](const Node& node, const Value& input) {
    if (!MovesValues(node) || (&input != node.optional_input(0) && !node.is("Concat")))
      return false;
    if (&input != &list) return true;
    if (node.is("Gather")) {
      return std::ranges::count(analysis.Of(node.optional_input(1)).ints().value_or(Ints()), 0) > 0;
    }
    const auto cuts = node.is("Slice") ? CutsOf(node, analysis) : std::nullopt;
    return cuts ? std::ranges::all_of(*cuts, [](const SliceAxis& it) { return it.start == 0; })
                : Has(node, kElementwise | kReshapes) || node.is("Concat");
  };
  return ComesFrom(output, [&](const Value& it) { return &it == &list; }, keeps_first_column);
}

absl::Status CannotStack(const Value& output, std::string_view why) {
  return Error(Reason::kCannotConvert, "the output ", Quote(output.name()), " ", why,
               ".\nDrop it with extract, or export the model with a dynamic batch.");
}

}  // namespace

absl::Status BatchTracer::SettleOutputs(const Graph& graph, int64_t axis) {
  const std::vector<Value*> outputs = graph.outputs();
  std::vector<std::pair<const Value*, BatchPlace>> settled;
  for (Value* output : outputs) {
    const std::optional<BatchPlace> own = PlaceOf(output);
    const std::optional<Dims>& dims = analysis_.Of(output).dims;
    if (own && own->list != nullptr) {
      has_lists_ = true;
      const auto tells = [&](const Value* it) { return NamesItsRows(*it, *own->list, analysis_); };
      if (std::ranges::any_of(outputs, tells)) continue;
      return CannotStack(*output,
                         "would list the detections of all rows, and none says whose each is");
    }
    const bool is_settled =
        std::ranges::count(settled, output, &decltype(settled)::value_type::first) > 0;
    if (output->is_input() || is_settled || (own && (!dims || IsAlone(*dims, *own)))) continue;
    // A batch that shares its axis moves to an axis before that which has its size.
    BatchPlace place = {axis};
    if (own && (axis >= std::ssize(*dims) || !IsAlone(*dims, place))) {
      place = {std::ranges::find(*dims, Dim(editor_.size())) - dims->begin()};
    }
    if (own && place.axis > own->axis && std::ranges::count(PlacesFor(*output), place) == 0)
      continue;
    const bool has_the_axis = dims && place.axis < std::ssize(*dims) && IsAlone(*dims, place);
    if (own && !has_the_axis) continue;
    // Sizes are those of the fixed batch, so one that is the batch's own would be wrong in each
    // row.
    const bool is_a_size = !own && analysis_.Of(output).content.has_value();
    if (!has_the_axis || is_a_size || (output->producer() == nullptr && !output->initializer())) {
      const bool follows_the_batch = ComesFrom(
          *output, [&](const Value& it) { return places_.contains(&it); },
          [](const Node&, const Value&) { return true; });
      if (!follows_the_batch) continue;
      return CannotStack(*output,
                         "follows from the inputs' sizes, and has no row for each of theirs");
    }
    const Node* maker = output->producer();
    std::optional<Change> change;
    if (maker != nullptr) {
      ABSL_ASSIGN_OR_RETURN(change, Bringing(*maker, *output, place));
    } else if (HasEqualRows(*output, place, editor_.size(), analysis_)) {
      change = editor_.Spreading(std::ssize(*dims), place, editor_.size());
    }
    if (!change) continue;
    editor_.ChangeOutput(*output, *change);
    settled.emplace_back(output, place);
  }
  for (const auto& [output, place] : settled) Set(*output, place);
  return absl::OkStatus();
}

}  // namespace onnxmill
