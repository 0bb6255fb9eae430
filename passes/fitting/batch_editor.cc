#include "passes/fitting/batch_editor.h"

#include <algorithm>
#include <array>
#include <utility>

#include "engine/analysis/parameters.h"
#include "engine/ir/types.h"

namespace onnxmill {
namespace {

// Indices for a longer axis would be a weight of their own.
constexpr int64_t kMaxSpreadLength = 1 << 20;

Ints Marking(int64_t length, int64_t index, int64_t mark, int64_t others) {
  Ints list(length, others);
  list[index] = mark;
  return list;
}

Value* Flat(Builder& b, Value* value) {
  return b.Op("Reshape", {value, b.Constant("flat", Ints{-1})});
}

}  // namespace

Value* BatchEditor::Rows() {
  if (rows_ == nullptr) {
    Builder b(analysis_, input_.graph(), input_.graph().first_node(), &input_);
    rows_ = b.NamedOp("batch_size", "Gather",
                      {b.Op("Shape", {&input_}), b.Constant("batch_axis", Ints{axis_})});
  }
  return rows_;
}

Value* BatchEditor::RowNumbers(NodeBuilder& b, int64_t rank, const BatchPlace& place) {
  const auto number = [&](int64_t it) {
    return b.Constant("number", Tensor::OfInts(Ints{it}, {}));
  };
  Value* rows = place.list != nullptr
                    ? b.Op("Gather", {place.list, number(0)}, {{"axis", 1}})
                    : b.Op("Range", {number(0), b.Op("Gather", {Rows(), number(0)}), number(1)});
  Ints others = AxesFrom(0, rank);
  std::erase(others, place.axis);
  return others.empty() ? rows : b.OnAxes("Unsqueeze", rows, others);
}

Value* BatchEditor::OnesWith(Builder& b, int64_t length, int64_t index, Value* entry) {
  std::vector<Value*> parts = {entry};
  if (index > 0) parts.insert(parts.begin(), b.Constant("ones", Ints(index, 1)));
  if (index + 1 < length) parts.push_back(b.Constant("ones", Ints(length - index - 1, 1)));
  return parts.size() == 1 ? entry : b.Add("Concat", parts, 1, {{"axis", 0}}).output();
}

std::optional<Ints> BatchEditor::ShapeFor(const Dims& dims, const BatchPlace& place) {
  Dims wanted = dims;
  wanted[place.axis] = -1;
  return std::ranges::count(wanted, Dim(0)) == 0 ? Numbers(wanted) : std::nullopt;
}

std::optional<BatchEditor::Change> BatchEditor::Spreading(int64_t rank, const BatchPlace& place,
                                                          Dim length) {
  const int64_t axis = place.axis;
  if (length == 1) {
    return [=, this](NodeBuilder& b, Value* value) {
      return b.Op("Expand", {value, OnesWith(b, rank, axis, Rows())});
    };
  }
  const int64_t outer = place.outer.number().value_or(0);
  if (outer < 1 || length.number().value_or(kMaxSpreadLength) >= kMaxSpreadLength) {
    return std::nullopt;
  }
  const int64_t inner = *length.number() / outer / size_;
  return [=, this](NodeBuilder& b, Value* value) {
    Ints first_row(outer * inner);
    for (int64_t i = 0; i < outer * inner; ++i) {
      first_row[i] = (i / inner * inner * size_) + (i % inner);
    }
    Value* places = b.Constant("first_row", Tensor::OfInts(first_row, Ints{outer, 1, inner}));
    places = b.Op("Expand", {places, OnesWith(b, 3, 1, Rows())});
    return b.Op("Gather", {value, Flat(b, places)}, {{"axis", axis}});
  };
}

std::optional<BatchEditor::Change> BatchEditor::Repeating(const BatchPlace& place, Dim length) {
  const int64_t outer = place.outer.number().value_or(0);
  if (size_ != 1 || outer < 1 || !length.is_number()) {
    return std::nullopt;
  }
  return [=, this, axis = place.axis](NodeBuilder& b, Value* value) {
    const auto number = [&](int64_t it) {
      return b.Constant("number", Tensor::OfInts(std::array{it}, {}));
    };
    Value* rows = b.Op("Range", {number(0), b.Op("Gather", {Rows(), number(0)}), number(1)});
    Value* copies = b.Constant("copies", Ints{outer, 1, *length.number() / outer});
    return b.Op("Gather",
                {value, Flat(b, b.Op("Expand", {b.OnAxis("Unsqueeze", rows, 1), copies}))},
                {{"axis", axis}});
  };
}

BatchEditor::Change BatchEditor::ScalingEntry(int64_t length, int64_t index) {
  return [=, this](NodeBuilder& b, Value* sizes) {
    if (size_ > 1) {
      sizes = b.Op("Div", {sizes, b.Constant("fixed_batch", Marking(length, index, size_, 1))});
    }
    return b.Op("Mul", {sizes, OnesWith(b, length, index, Rows())});
  };
}

BatchEditor::Change BatchEditor::ResettingEntry(int64_t length, int64_t index, int64_t number) {
  return [=](NodeBuilder& b, Value* sizes) {
    if (std::optional<Ints> known = b.facts(sizes).ints()) {
      (*known)[index] = number;
      return b.Constant("shape", *known);
    }
    Value* others = b.Op("Mul", {sizes, b.Constant("others", Marking(length, index, 0, 1))});
    return b.Op("Add", {others, b.Constant("entry", Marking(length, index, number, 0))});
  };
}

BatchEditor::Change BatchEditor::Reshaping(Ints shape) {
  return [shape = std::move(shape)](NodeBuilder& b, Value* value) {
    return b.Op("Reshape", {value, b.Constant("shape", shape)});
  };
}

BatchEditor::Change BatchEditor::Moving(Ints dims, int64_t from, const BatchPlace& place) {
  const auto count = static_cast<int64_t>(*ElementCount(dims));
  const int64_t to = static_cast<int64_t>(*ElementCount(std::span(dims).first(place.axis))) *
                     *place.outer.number();
  dims[place.axis] = -1;
  return [=](NodeBuilder& b, Value* value) {
    // The batch changes places with the elements between where it is and where it goes.
    const int64_t first = std::min(from, to);
    const int64_t between = std::max(from, to) / first;
    const int64_t rest = count / first / between;
    const Ints split = from < to ? Ints{first, -1, between, rest} : Ints{first, between, -1, rest};
    value = b.Op("Transpose", {Reshaping(split)(b, value)}, {{"perm", Ints{0, 2, 1, 3}}});
    return Reshaping(dims)(b, value);
  };
}

BatchEditor::Change BatchEditor::OffsettingIndices(Value& data, int64_t axis, int64_t rank,
                                                   const BatchPlace& place) {
  return [=, this, &data](NodeBuilder& b, Value* indices) {
    Value* whole = b.Op("Gather", {b.Op("Shape", {&data}), b.Constant("axis", Ints{axis})});
    Value* length = b.Op("Div", {whole, Rows()});
    // A negative index counts from the end of its own row.
    Value* own = b.Op("Mod", {b.Op("Cast", {indices}, {{"to", DataType::kInt64}}), length});
    return b.Op("Add", {own, b.Op("Mul", {RowNumbers(b, rank, place), length})});
  };
}

BatchEditor::Change BatchEditor::NumberingRows(int64_t depth, int64_t rank,
                                               const BatchPlace& place) {
  return [=, this](NodeBuilder& b, Value* indices) {
    Value* others = b.Op("Mul", {indices, b.Constant("others", Marking(depth, 0, 0, 1))});
    Value* first = b.Constant("first", Marking(depth, 0, 1, 0));
    return b.Op("Add", {others, b.Op("Mul", {RowNumbers(b, rank, place), first})});
  };
}

void BatchEditor::ChangeInput(Node& node, size_t index, Change change) {
  edits_.emplace_back([this, &node, index, change = std::move(change)] {
    NodeBuilder b(analysis_, node);
    node.set_input(index, change(b, replaced_.emplace_back(b.input(index))));
  });
}

void BatchEditor::ChangeResult(Graph& subgraph, size_t index, Change change) {
  edits_.emplace_back([this, &subgraph, index, change = std::move(change)] {
    Declaration& declaration =
        *std::next(subgraph.declarations(Role::kOutput).begin(), static_cast<ptrdiff_t>(index));
    Value* result = declaration.value;
    Node& last = Builder(analysis_, subgraph, nullptr, result).Add("Identity", {&result, 1}, 1);
    NodeBuilder b(analysis_, last);
    last.set_input(0, change(b, result));
    if (declaration.proto.has_type()) ClearShape(*declaration.proto.mutable_type());
    Graph::Reassign(declaration, *last.output());
  });
}

void BatchEditor::ChangeOutput(Value& output, Change change) {
  edits_.emplace_back([this, &output, change = std::move(change)] {
    Graph& graph = output.graph();
    const std::string name = output.name() + "_before";
    Node* maker = output.producer();
    Value& before = maker != nullptr ? graph.NewValue(name)
                                     : graph.Displace(output, name, Tensor(*output.initializer()));
    if (maker != nullptr) maker->set_output(output.output_index(), &before);
    output.MoveUsesTo(before);
    analysis_.Set(before, analysis_.Of(&output));
    Node& last = Builder(analysis_, graph, nullptr).Define(output, "Identity", {&before});
    NodeBuilder b(analysis_, last);
    last.set_input(0, change(b, &before));
  });
}

void BatchEditor::BecomeReshape(Node& node, Ints shape) {
  edits_.emplace_back([this, &node, shape = std::move(shape)] {
    NodeBuilder b(analysis_, node);
    replaced_.push_back(b.input(1));
    b.Become("Reshape", {b.input(0), b.Constant("shape", shape)});
  });
}

void BatchEditor::KeepResult(Node& node, std::optional<int64_t> length, int64_t index) {
  edits_.emplace_back([=, this, &node] {
    NodeBuilder b(analysis_, node);
    if (const std::optional<Tensor> known = KnownTensor(b.result())) {
      b.MakeConstant(*node.output(), *known);
      replaced_.push_back(b.input(0));
      node.graph().RemoveNode(node);
      return;
    }
    // Each goes right after the node, so the last comes first.
    const Tensor fixed = length ? Tensor::IntList(Marking(*length, index, size_, 1))
                                : Tensor::OfInts(std::array{size_}, {});
    if (size_ > 1) b.Then("of_a_row", "Mul", {b.Constant("fixed_batch", fixed)});
    Value* rows = length ? OnesWith(b, *length, index, Rows())
                         : b.Op("Reshape", {Rows(), b.Constant("scalar", Ints{})});
    b.Then("of_the_batch", "Div", {rows});
  });
}

void BatchEditor::Apply(EditContext& context) {
  for (const auto& edit : edits_) edit();
  context.Count("nodes_changed", edits_.size());
  Builder(analysis_, input_.graph(), nullptr).Release(std::move(replaced_));
}

}  // namespace onnxmill
