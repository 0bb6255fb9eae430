// How the batch is followed through If, Loop and Scan.

#include "engine/analysis/parameters.h"
#include "engine/ir/loop_slots.h"
#include "passes/fitting/batch_tracer.h"

namespace onnxmill {
namespace {

// A loop's body is followed again whenever a further state turns out to have the batch.
constexpr int64_t kMostRepeatedLoops = 10'000;

}  // namespace

absl::Status BatchTracer::BringResult(Graph& subgraph, size_t index, const BatchPlace& place) {
  ABSL_ASSIGN_OR_RETURN(const std::optional<Change> change,
                        Bringing(*subgraph.parent(), *subgraph.outputs()[index], place));
  if (change) editor_.ChangeResult(subgraph, index, *change);
  return absl::OkStatus();
}

absl::Status BatchTracer::FollowIf(Node& node) {
  if (places_.contains(node.optional_input(0))) {
    return CannotFollow(node, "each row would choose its own branch");
  }
  std::vector<std::vector<Value*>> results;
  for (Graph* branch : node.subgraphs()) {
    ABSL_RETURN_IF_ERROR(Trace(*branch));
    if (results.emplace_back(branch->outputs()).size() != node.outputs().size()) {
      return LacksSizes(node);
    }
  }
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    std::optional<BatchPlace> place;
    for (const std::vector<Value*>& of_branch : results) {
      place = place ? place : PlaceOf(of_branch[i]);
    }
    if (!place || node.outputs()[i] == nullptr) continue;
    Set(*node.outputs()[i], *place);
    for (Graph* branch : node.subgraphs()) ABSL_RETURN_IF_ERROR(BringResult(*branch, i, *place));
  }
  return absl::OkStatus();
}

absl::Status BatchTracer::FollowLoop(Node& node) {
  if (node.subgraphs().size() != 1) return LacksSizes(node);
  Graph& body = *node.subgraphs().front();
  const std::vector<Value*> parameters = body.inputs();
  const std::vector<Value*> results = body.outputs();
  const LoopSlots slots = *LoopSlotsOf(node);
  const size_t leading = slots.body_input;
  const size_t first_result = slots.body_output;
  const size_t end = leading + slots.states;
  if (parameters.size() != node.inputs().size() || end > parameters.size() ||
      results.size() != first_result + node.outputs().size() ||
      node.outputs().size() < slots.states) {
    return LacksSizes(node);
  }
  const auto scan_axis = [&](const char* name, size_t index, const Value* whole) {
    const Ints axes = node.Ints(name);
    return AxisOf(index < axes.size() ? axes[index] : 0, analysis_.Of(whole).rank());
  };
  for (size_t i = 0; i < parameters.size(); ++i) {
    std::optional<BatchPlace> place = PlaceOf(node.inputs()[i]);
    if (!place) continue;
    if (i < leading) return CannotFollow(node, "each row would end the loop at its own time");
    const std::optional<int64_t> along =
        scan_axis("scan_input_axes", i - std::min(i, end), node.inputs()[i]);
    if (i >= end && along.value_or(place->axis) == place->axis) return MixesRows(node);
    if (i >= end && place->axis > *along) --place->axis;
    Set(*parameters[i], *place);
  }
  for (const size_t planned = editor_.planned();; editor_.Forget(planned)) {
    ABSL_RETURN_IF_ERROR(Trace(body));
    bool has_grown = false;
    for (size_t i = leading; i < end; ++i) {
      const std::optional<BatchPlace> place = PlaceOf(results[i - first_result]);
      has_grown |= place && places_.try_emplace(parameters[i], *place).second;
    }
    if (!has_grown) break;
    if (++loop_turns_ > kMostRepeatedLoops) {
      return CannotFollow(node, "its loops are too intricate");
    }
  }
  if (slots.has_condition() && places_.contains(results[0])) {
    return CannotFollow(node, "each row would end the loop at its own time");
  }

  for (size_t i = leading; i < end; ++i) {
    const std::optional<BatchPlace> place = PlaceOf(parameters[i]);
    if (!place) continue;
    ABSL_ASSIGN_OR_RETURN(const std::optional<Change> change,
                          Bringing(node, *node.inputs()[i], *place));
    if (change) editor_.ChangeInput(node, i, *change);
    ABSL_RETURN_IF_ERROR(BringResult(body, i - first_result, *place));
    if (const Value* output = node.outputs()[i - leading]) Set(*output, *place);
  }
  for (size_t i = slots.states; i < node.outputs().size(); ++i) {
    std::optional<BatchPlace> place = PlaceOf(results[first_result + i]);
    if (!place || node.outputs()[i] == nullptr) continue;
    const std::optional<int64_t> along =
        scan_axis("scan_output_axes", i - slots.states, node.outputs()[i]);
    if (!along) return LacksSizes(node);
    if (place->axis >= *along) ++place->axis;
    Set(*node.outputs()[i], *place);
  }
  return absl::OkStatus();
}

}  // namespace onnxmill
