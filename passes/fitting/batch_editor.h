// The edits that free a batch. What they are given are the facts of the model with its fixed batch.

#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "engine/edit/builder.h"
#include "engine/rewrite/edit_context.h"

namespace onnxmill {

// Where a value has the batch. Its axis may hold more, as [batch * heads] or [length * batch] do:
// it is then `outer` times a batch of runs.
struct BatchPlace {
  int64_t axis = 0;
  Dim outer = 1;
  // Whether a Reshape could as well have put it on another axis of size 1.
  bool is_guess = false;
  // Where each row has as many entries as it has detections: the result of the NonMaxSuppression
  // that lists them. Its first column has the row of each.
  Value* list = nullptr;

  bool operator==(const BatchPlace& other) const {
    return axis == other.axis && outer == other.outer && list == other.list;
  }
};

// Plans edits, and makes them all in the end, so that the facts hold for as long as anything is
// decided.
class BatchEditor {
 public:
  // Makes a new value from an old one.
  using Change = std::function<Value*(NodeBuilder&, Value*)>;

  // `input` has the batch at `axis`, and its size there is `size`.
  BatchEditor(Analysis& analysis, Value& input, int64_t axis, int64_t size)
      : analysis_(analysis), input_(input), axis_(axis), size_(size) {}

  int64_t size() const { return size_; }

  // The next three are empty where sizes are not known well enough.
  // The target of a Reshape to `dims`, with the batch at `place`.
  static std::optional<Ints> ShapeFor(const Dims& dims, const BatchPlace& place);
  // Gives each row what the first has of a value without a batch, whose axis has `length`.
  std::optional<Change> Spreading(int64_t rank, const BatchPlace& place, Dim length);
  // Repeats each row of a value that has nothing but the batch on that axis, up to `length`.
  std::optional<Change> Repeating(const BatchPlace& place, Dim length);
  // For a list of `length` sizes: one entry grows with the batch, or becomes `number`.
  Change ScalingEntry(int64_t length, int64_t index);
  static Change ResettingEntry(int64_t length, int64_t index, int64_t number);
  static Change Reshaping(Ints shape);
  // For a batch of 1, which comes after `from` of the elements of `dims`: puts it at `place`.
  static Change Moving(Ints dims, int64_t from, const BatchPlace& place);
  // For the indices of a Gather from `data`, whose `axis` has the batch first. They have `rank`
  // axes and the batch at `place`, and each then points into its own row.
  Change OffsettingIndices(Value& data, int64_t axis, int64_t rank, const BatchPlace& place);
  // The same for the lists of `depth` coordinates of a GatherND or a ScatterND, the first of which
  // is the row.
  Change NumberingRows(int64_t depth, int64_t rank, const BatchPlace& place);

  void ChangeInput(Node& node, size_t index, Change change);
  void ChangeResult(Graph& subgraph, size_t index, Change change);
  // For an output of the main graph, which keeps its name. Its readers get what they did before.
  void ChangeOutput(Value& output, Change change);
  void BecomeReshape(Node& node, Ints shape);
  // Has a Shape or a Size give what it did for the fixed batch. `index` is the batch's entry, of
  // `length`.
  void KeepResult(Node& node, std::optional<int64_t> length, int64_t index);

  // For plans that turn out to be wrong.
  size_t planned() const { return edits_.size(); }
  void Forget(size_t planned) { edits_.resize(planned); }

  void Apply(EditContext& context);

 private:
  // The size of the batch, as a list of one.
  Value* Rows();
  // The number of the row of each entry along the axis of `place`, in a tensor of `rank` axes.
  Value* RowNumbers(NodeBuilder& b, int64_t rank, const BatchPlace& place);
  // 1, 1, ..., with `entry` at `index`.
  static Value* OnesWith(Builder& b, int64_t length, int64_t index, Value* entry);

  Analysis& analysis_;
  Value& input_;
  int64_t axis_;
  int64_t size_;
  Value* rows_ = nullptr;
  std::vector<std::function<void()>> edits_;
  std::vector<Value*> replaced_;
};

}  // namespace onnxmill
