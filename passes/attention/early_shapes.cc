#include "passes/attention/early_shapes.h"

#include <algorithm>
#include <map>
#include <vector>

#include "engine/analysis/parameters.h"
#include "engine/operators/traits.h"
#include "engine/rewrite/decomposition_rules.h"

namespace onnxmill {
namespace {

// Inside an attention or a rotary embedding, a size is new only in a value that has one reader, or
// in the result of the Softmax.
bool OutlastsFusion(const Value& value) {
  const auto reads_values = [](const Use& use) { return !Has(*use.node, kReadsOnlyDims); };
  return !value.producer()->is("Softmax") && std::ranges::count_if(value.uses(), reads_values) > 1;
}

class EarlyShapes {
 public:
  EarlyShapes(Model& model, ConstantReader& reader) : analysis_(Analysis::OfModel(model, reader)) {
    for (Value* input : model.graph().inputs()) Note(*input);
  }

  void Visit(Node& node) {
    if (node.is("Shape") && analysis_.IsSound(node)) Rewrite(node);
    for (Value* output : node.outputs()) {
      if (output != nullptr && OutlastsFusion(*output)) Note(*output);
    }
  }

 private:
  struct Place {
    Value* value;
    int64_t axis;
  };

  void Note(Value& value) {
    for (int64_t axis = 0; const Dim dim : analysis_.Of(&value).dims.value_or(Dims())) {
      if (!dim.is_number() && FirstWith(dim, value.graph()) == nullptr) {
        first_.insert_or_assign(dim, Place{&value, axis});
      }
      ++axis;
    }
  }

  const Place* FirstWith(Dim dim, const Graph& graph) const {
    const auto found = first_.find(dim);
    return found != first_.end() && graph.CanSee(*found->second.value) ? &found->second : nullptr;
  }

  Value* SizeAt(Place place, bool sums_parts, NodeBuilder& b) const {
    const Facts& facts = b.facts(place.value);
    const Dim dim = facts.dims ? (*facts.dims)[place.axis] : b.analysis().algebra().Unknown();
    if (dim.is_number()) return b.Constant("size", Ints{*dim.number()});
    if (const Place* first = FirstWith(dim, b.graph())) place = *first;
    const Node* maker = place.value->producer();
    if (!sums_parts || maker == nullptr || !maker->is("Concat") || maker->inputs().size() != 2 ||
        AxisOf(maker->Int("axis", 0), b.facts(place.value).rank()) != place.axis) {
      return SizeOnAxis(b, place.value, place.axis);
    }
    return b.Op("Add", {SizeAt({maker->inputs().front(), place.axis}, false, b),
                        SizeAt({maker->inputs().back(), place.axis}, false, b)});
  }

  void Rewrite(Node& shape) {
    NodeBuilder b(analysis_, shape);
    Value* read = b.input(0);
    const Dims sizes = b.result().content.value_or(Dims());
    const Dims dims = b.facts(read).dims.value_or(Dims());
    const auto part = std::ranges::search(dims, sizes);
    if (read->producer() == nullptr || part.empty()) return;
    std::vector<Value*> entries;
    for (int64_t axis = part.begin() - dims.begin(); entries.size() < sizes.size(); ++axis) {
      entries.push_back(SizeAt({read, axis}, true, b));
    }
    b.Become("Concat", {}, {{"axis", 0}});
    for (Value* entry : entries) shape.set_input(shape.inputs().size(), entry);
  }

  Analysis analysis_;
  std::map<Dim, Place> first_;
};

}  // namespace

void ReadShapesEarly(Model& model, ConstantReader& reader) {
  EarlyShapes shapes(model, reader);
  for (Node* node : model.graph().NodesInOrder()) shapes.Visit(*node);
}

}  // namespace onnxmill
