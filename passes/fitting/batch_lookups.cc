// How the batch is followed through operators whose indices point into it. With a batch of 1 they
// all point into the first row, and each gets the offset of its own.

#include "engine/analysis/parameters.h"
#include "passes/fitting/batch_tracer.h"

namespace onnxmill {
namespace {

absl::Status CheckTakesRange(const Node& node) {
  if (node.graph().opset() >= 11) return absl::OkStatus();
  return CannotFollow(node, "numbering its rows takes opset 11", "convert_opset(version=11)");
}

}  // namespace

// As in hidden[arange(batch), ids.argmax(-1)], which is exported as a Gather from the flattened
// rows.
absl::StatusOr<bool> BatchTracer::FollowGather(Node& node) {
  Value* data = node.optional_input(0);
  const std::optional<BatchPlace> from = PlaceOf(data);
  const std::optional<BatchPlace> by = PlaceOf(node.optional_input(1));
  const std::optional<Dims>& indices = analysis_.Of(node.optional_input(1)).dims;
  if (editor_.size() != 1 || !from || !by || !indices || node.optional_output(0) == nullptr ||
      AxisOf(node.Int("axis", 0), analysis_.Of(data).rank()) != from->axis ||
      *from != BatchPlace{from->axis} || (by->list == nullptr && !IsAlone(*indices, *by))) {
    return false;
  }
  ABSL_RETURN_IF_ERROR(CheckTakesRange(node));
  editor_.ChangeInput(node, 1,
                      editor_.OffsettingIndices(*data, from->axis, std::ssize(*indices), *by));
  Set(*node.output(), {.axis = from->axis + by->axis, .list = by->list});
  return true;
}

// As in out[..., :2] = x, which is exported as a ScatterND, and in boxes[rows, kept].
absl::StatusOr<bool> BatchTracer::FollowCoordinates(Node& node) {
  const bool scatters = node.is("ScatterND");
  const std::optional<BatchPlace> own = PlaceOf(node.optional_input(0));
  if (!scatters &&
      (!node.is("GatherND") || node.Int("batch_dims", 0) != 0 || !own || own->axis != 0)) {
    return false;
  }
  const Facts& indices = analysis_.Of(node.optional_input(1));
  const BatchPlace by = {.axis = 0,
                         .list = PlaceOf(node.optional_input(1)).value_or(BatchPlace()).list};
  const std::optional<int64_t> depth = indices.size(-1);
  if (editor_.size() != 1 || analysis_.Of(node.optional_input(0)).size(0) != 1 || depth < 1 ||
      indices.rank() < 2 || (by.list == nullptr && indices.size(0) != 1) ||
      node.optional_output(0) == nullptr || (scatters && node.optional_input(2) == nullptr)) {
    return false;
  }
  ABSL_RETURN_IF_ERROR(CheckTakesRange(node));
  for (size_t i = 0; i < (scatters ? 3U : 2U); ++i) {
    ABSL_ASSIGN_OR_RETURN(const std::optional<Change> change,
                          Bringing(node, *node.inputs()[i], i == 0 ? BatchPlace() : by));
    if (change) editor_.ChangeInput(node, i, *change);
  }
  editor_.ChangeInput(node, 1, editor_.NumberingRows(*depth, *indices.rank(), by));
  Set(*node.output(), scatters ? BatchPlace() : by);
  return true;
}

// It takes a batch as it is, and lists the detections row after row.
absl::Status BatchTracer::FollowSuppression(Node& node) {
  if (editor_.size() != 1 || node.optional_output(0) == nullptr) return MixesRows(node);
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    const Value* input = node.inputs()[i];
    if (i >= 2 && places_.contains(input)) return MixesRows(node);
    if (i >= 2) continue;
    if (analysis_.Of(input).size(0) != 1) return LacksSizes(node);
    ABSL_ASSIGN_OR_RETURN(const std::optional<Change> change, Bringing(node, *input, {}));
    if (change) editor_.ChangeInput(node, i, *change);
  }
  Set(*node.output(), {.axis = 0, .list = node.output()});
  return absl::OkStatus();
}

}  // namespace onnxmill
