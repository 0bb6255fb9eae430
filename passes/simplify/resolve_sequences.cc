// Puts tensors in the place of sequences whose length is known.
//
//   SequenceAt(SplitToSequence(x, 2), 1)  ->  the second output of Split(x)
//
// Whatever makes such a sequence first becomes a SequenceConstruct, whose readers then take its
// inputs.

#include <algorithm>

#include "passes/simplify/rule_sets.h"

namespace onnxmill {
namespace {

// A long run of SequenceInserts would otherwise copy its list at every step.
constexpr int64_t kMaxElements = 256;

using Elements = std::vector<Value*>;

std::optional<Elements> ElementsOf(const Value* sequence, const Match& m) {
  const Node* maker = sequence->producer();
  if (maker == nullptr || !m.analysis().IsSound(*maker)) return std::nullopt;
  if (maker->is("SequenceEmpty")) return Elements();
  if (!maker->is("SequenceConstruct") || std::ssize(maker->inputs()) > kMaxElements) {
    return std::nullopt;
  }
  return Elements(maker->inputs().begin(), maker->inputs().end());
}

// The position in the input at `index`, counted from the front. It is at most `last`, which is also
// what an omitted one means.
std::optional<int64_t> PositionOf(size_t index, const Elements& list, int64_t last,
                                  const Match& m) {
  const std::optional<Ints> given =
      m.input(index) != nullptr ? m.facts(m.input(index)).ints() : Ints{last};
  if (!given || given->size() != 1) return std::nullopt;
  const int64_t position = given->front() + (given->front() < 0 ? std::ssize(list) : 0);
  return position >= 0 && position <= last ? std::optional(position) : std::nullopt;
}

bool BecomeList(Match& m, std::string_view op, const Elements& list,
                Builder::Attributes attributes = {}) {
  m.Become(op, {}, attributes);
  for (size_t i = 0; i < list.size(); ++i) m.node().set_input(i, list[i]);
  return true;
}

bool ReadList(Match& m) {
  const Node& node = m.node();
  std::optional<Elements> list = ElementsOf(m.input(0), m);
  if (!list) return false;
  const int64_t length = std::ssize(*list);
  if (node.is("SequenceLength")) {
    return m.Forward(m.Constant("length", Tensor::OfInts({&length, 1}, {})));
  }
  if (node.is("SequenceInsert")) {
    const std::optional<int64_t> position = PositionOf(2, *list, length, m);
    if (!position) return false;
    list->insert(list->begin() + *position, m.input(1));
    return BecomeList(m, "SequenceConstruct", *list);
  }
  if (node.is("ConcatFromSequence")) {
    const int64_t axis = node.Int("axis", 0);
    if (node.Int("new_axis", 0) != 0) {
      for (Value*& element : *list) element = m.OnAxis("Unsqueeze", element, axis);
    }
    return length > 0 && BecomeList(m, "Concat", *list, {{"axis", axis}});
  }
  const std::optional<int64_t> position = PositionOf(1, *list, length - 1, m);
  if (!position) return false;
  if (node.is("SequenceAt")) return m.Forward((*list)[*position]);
  list->erase(list->begin() + *position);
  return !list->empty() && BecomeList(m, "SequenceConstruct", *list);
}

// Whether ReadList will take it up.
bool ReadsAKnownPlace(const Use& use, const Match& m) {
  const Node& node = *use.node;
  const Value* position = node.optional_input(node.is("SequenceInsert") ? 2 : 1);
  return (node.is("SequenceAt") || node.is("SequenceInsert") || node.is("SequenceErase") ||
          node.is("SequenceLength") || node.is("ConcatFromSequence")) &&
         (position == nullptr || m.facts(position).ints());
}

// Those of a SplitToSequence; empty if they are not known.
Ints PartSizes(const Match& m) {
  const std::optional<Ints> given = m.input(1) != nullptr ? m.facts(m.input(1)).ints() : Ints{1};
  if (!given || m.facts(m.input(1)).rank() == 1) return given.value_or(Ints());
  const int64_t whole = m.facts(m.input(0)).size(m.node().Int("axis", 0)).value_or(0);
  if (given->size() != 1 || given->front() < 1 || whole / given->front() > kMaxElements) return {};
  Ints sizes(whole / given->front(), given->front());
  if (whole % given->front() != 0) sizes.push_back(whole % given->front());
  return sizes;
}

bool SplitToList(Match& m) {
  const Value& sequence = *m.node().output();
  const bool drops_axis = m.node().Int("keepdims", 1) == 0;
  const Ints sizes = PartSizes(m);
  // With sizes, ONNX ignores keepdims and ONNX Runtime does not.
  if (sizes.empty() || (drops_axis && m.input(1) != nullptr) || m.liveness().IsPinned(sequence) ||
      !std::ranges::all_of(sequence.uses(),
                           [&](const Use& use) { return ReadsAKnownPlace(use, m); })) {
    return false;
  }
  const int64_t axis = m.node().Int("axis", 0);
  Node& split = m.opset() >= 13 ? m.Add("Split", Elements{m.input(0), m.Constant("split", sizes)},
                                        sizes.size(), {{"axis", axis}})
                                : m.Add("Split", Elements{m.input(0)}, sizes.size(),
                                        {{"axis", axis}, {"split", sizes}});
  Elements list(split.outputs().begin(), split.outputs().end());
  if (drops_axis) {
    for (Value*& element : list) element = m.OnAxis("Squeeze", element, axis);
  }
  return BecomeList(m, "SequenceConstruct", list);
}

void ResolveSequences(Rewriter& rewriter) {
  rewriter.Add("sequences_resolved", "SplitToSequence<axis, keepdims>()", SplitToList,
               "Split Squeeze");
  rewriter.Add("sequences_resolved",
               "ConcatFromSequence|SequenceAt|SequenceErase|SequenceInsert|SequenceLength"
               "<axis, new_axis>()",
               ReadList, "Concat Unsqueeze");
}

}  // namespace

PassDescriptor ResolveSequencesPass() {
  return {
      .name = "resolve_sequences",
      .summary = "Turn sequences of known length into Split, Concat and plain tensors.",
      .details =
          "A sequence stays if it is an output, has more than 256 elements, or is read at a "
          "position that is not known.",
      .add_rules = ResolveSequences,
  };
}

}  // namespace onnxmill
