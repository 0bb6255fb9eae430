// Follows the batch from a model's inputs to its outputs, and plans the edits that let it have any
// size.
//
// A value either has the batch in one place, or is the same for all rows. Shapes are of the second
// kind: they stay what they were for the fixed batch, and are adjusted by the nodes that apply
// them.

#pragma once

#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "engine/analysis/axis_map.h"
#include "passes/fitting/batch_editor.h"

namespace onnxmill {

class BatchTracer {
 public:
  BatchTracer(const Analysis& analysis, BatchEditor& editor)
      : analysis_(analysis), editor_(editor) {}

  void Set(const Value& value, const BatchPlace& place) { places_.insert_or_assign(&value, place); }
  std::optional<BatchPlace> PlaceOf(const Value* value) const;

  // Refuses, naming the node, if one mixes the rows or cannot be followed.
  absl::Status Trace(Graph& graph);
  // After that, for the main graph: gives each output the batch where a caller expects it. The
  // inputs have theirs at `axis`.
  absl::Status SettleOutputs(const Graph& graph, int64_t axis);
  // Whether an output lists the detections of all rows, and so is no stack of single results.
  bool has_lists() const { return has_lists_; }

 private:
  using Change = BatchEditor::Change;

  absl::Status Follow(Node& node);
  absl::Status FollowAxes(Node& node, const AxisMap& map);
  // The place of a node's first batched input that the others can follow, once all are moved there.
  std::optional<std::pair<size_t, BatchPlace>> PlaceToMoveTo(const Node& node,
                                                             const AxisMap& map) const;
  // Lookups along the axis of the batch. False if the node is none, and has yet to be followed.
  absl::StatusOr<bool> FollowGather(Node& node);
  absl::StatusOr<bool> FollowCoordinates(Node& node);
  absl::Status FollowSuppression(Node& node);
  absl::Status FollowReshape(Node& node);
  void FollowShape(Node& node);
  absl::Status FollowIf(Node& node);
  absl::Status FollowLoop(Node& node);
  absl::Status AdjustSizes(Node& node);
  absl::Status AdjustEnd(Node& slice);

  // Where `dims` can have a batch that comes after `before` elements, the most likely place first.
  std::vector<BatchPlace> PlacesIn(const Dims& dims, Dim before) const;
  // Its own place, and then those that a Reshape could move it to, where that would be no change of
  // meaning.
  std::vector<BatchPlace> PlacesFor(const Value& value) const;
  // Where an output should have the batch, if that is elsewhere than it has it.
  std::optional<BatchPlace> PlaceForCallers(const Value& output, int64_t axis) const;
  Dim ElementsBefore(const Value& value) const;
  // A batch of 1 that a Reshape has merged into a longer axis may as well be anywhere else: an
  // exporter or simplify writes a Transpose of it as a Reshape.
  bool CanMove(const Value& value, const BatchPlace& place) const;
  bool IsAlone(const Dims& dims, const BatchPlace& place) const;
  // The edit that gives a value the batch at `place`, on an axis of `length`; empty if it needs
  // none.
  absl::StatusOr<std::optional<Change>> Bringing(const Node& reader, const Value& value,
                                                 const BatchPlace& place,
                                                 std::optional<Dim> length = {});
  absl::Status BringResult(Graph& subgraph, size_t index, const BatchPlace& place);

  const Analysis& analysis_;
  BatchEditor& editor_;
  absl::flat_hash_map<const Value*, BatchPlace> places_;
  int64_t loop_turns_ = 0;
  ValueSet from_batch_size_;  // The shapes that have the batch's size, and what follows from those.
  bool has_lists_ = false;
  bool has_moved_ = false;  // Whether the batch has changed places with the elements of an axis.
};

// The refusals of the tracer.
absl::Status MixesRows(const Node& node);
absl::Status CannotFollow(const Node& node, std::string_view why,
                          std::string_view remedy = "fix_shapes or simplify");
absl::Status LacksSizes(const Node& node);

}  // namespace onnxmill
