#include "engine/edit/output_ranges.h"

#include <algorithm>
#include <utility>

#include "engine/operators/traits.h"

namespace onnxmill {
namespace {

// From this one on, a Gemm needs no bias.
constexpr int64_t kFirstOpsetToSplit = 11;

bool IsPacked(const Node& layer) { return layer.full_type() == "com.microsoft.MatMulNBits"; }

bool SwapsAxes(const Node& node) { return node.is("Transpose") && node.Ints("perm") != Ints{0, 1}; }

// The constant behind a weight, and whether the way from it swaps its two axes.
std::pair<std::optional<Tensor>, bool> SourceOf(const Value* weight) {
  bool is_swapped = false;
  for (; weight != nullptr && !weight->is_constant() && weight->producer() != nullptr;
       weight = weight->producer()->optional_input(0)) {
    const Node& node = *weight->producer();
    if (!node.is("Transpose") && !node.is("Identity") && !node.is("Cast")) return {};
    is_swapped ^= SwapsAxes(node);
  }
  if (weight == nullptr || weight->is_shadowed()) return {};
  return {weight->constant(), is_swapped};
}

// Codes, scales and zero points each have a row for each output, whatever dims they are given.
std::optional<Tensor> PackedRowsOf(const Value* value) {
  if (value->producer() != nullptr && value->producer()->is("Reshape")) {
    value = value->producer()->optional_input(0);
  }
  return value != nullptr ? value->constant() : std::nullopt;
}

std::optional<OutputSplitter::Size> PackedSizeOf(const Node& layer) {
  const int64_t outputs = layer.Int("N", 0);
  const std::optional<uint64_t> count = ElementCount(Ints{layer.Int("K", 0), outputs, 4});
  for (const size_t index : {1, 2, 3}) {
    const Value* value = layer.optional_input(index);
    if (value == nullptr && index == 3) continue;
    const std::optional<Tensor> rows = value != nullptr ? PackedRowsOf(value) : std::nullopt;
    if (!rows || rows->rank() == 0 || rows->byte_size() == 0 || count.value_or(0) == 0 ||
        layer.Int("block_size", 0) < 1 || rows->dims().front() % outputs != 0) {
      return std::nullopt;
    }
  }
  return OutputSplitter::Size{outputs, *count};
}

Tensor Sliced(const Tensor& tensor, int64_t axis, int64_t begin, int64_t end) {
  Ints dims(tensor.dims().begin(), tensor.dims().end());
  const uint64_t row = tensor.byte_size() / dims.front();
  const uint64_t unit = axis == 0 ? row : row / dims[1];
  dims[axis] = end - begin;
  const uint64_t size = unit * dims[axis];
  return {tensor.type(), dims,
          axis == 0 ? PartOfPayload(tensor.payload(), unit * begin, size)
                    : ColumnsOfPayload(tensor.payload(), row, unit * begin, size)};
}

}  // namespace

std::optional<OutputSplitter::Size> OutputSplitter::SizeOf(const Node& layer) {
  if (layer.graph().opset() < kFirstOpsetToSplit || layer.optional_output(0) == nullptr ||
      layer.optional_input(0) == nullptr || layer.optional_input(1) == nullptr) {
    return std::nullopt;
  }
  if (IsPacked(layer)) return PackedSizeOf(layer);
  const std::optional<WeightSlot> slot = WeightSlotOf(layer);
  const bool is_a_table = slot && slot->use == WeightUse::kTable && layer.Int("axis", 0) == 0;
  if (!is_a_table && (!slot || slot->use != WeightUse::kMatrix || layer.Float("beta", 1) != 1)) {
    return std::nullopt;
  }
  const auto [weight, is_swapped] = SourceOf(layer.inputs()[slot->input]);
  if (!weight || weight->rank() != 2 || !IsFloat(weight->type()) ||
      InfoOf(weight->type()).bits < 16 || weight->byte_size() == 0) {
    return std::nullopt;
  }
  // No runtime has a Where for it.
  if (is_a_table && weight->type() == DataType::kBfloat16 &&
      layer.inputs().front()->is_constant()) {
    return std::nullopt;
  }
  return Size{weight->dims()[slot->channel_axis ^ (is_swapped ? 1 : 0)],
              sizeof(float) * *ElementCount(weight->dims())};
}

Value* OutputSplitter::PartOfConstant(const Value& constant, int64_t axis, Range range) {
  const Tensor whole = *constant.constant();
  const int64_t unit = whole.dims()[axis] / range.whole;
  const Tensor part = Sliced(whole, axis, unit * range.begin, unit * range.end);
  const Ints dims(whole.dims().begin(), whole.dims().end());
  const auto shared =
      payloads_.try_emplace({whole.payload(), dims, axis, range.begin, range.end}, part.payload());
  return &constant.graph().AddConstant(absl::StrCat(constant.name(), "_from_", range.begin),
                                       part.With(part.type(), shared.first->second));
}

Value* OutputSplitter::PartOf(Value* weight, int64_t axis, Range range, NodeBuilder& b) {
  Value*& part = parts_[{weight, axis, range.begin, range.end}];
  if (part != nullptr) return part;
  if (weight->is_constant()) return part = PartOfConstant(*weight, axis, range);
  Node& relay = *weight->producer();
  Value* input = PartOf(relay.inputs().front(), SwapsAxes(relay) ? 1 - axis : axis, range, b);
  NodeBuilder beside(analysis_, relay);
  if (!relay.is("Reshape")) {
    Node& copy = beside.AddCopyOf(relay, std::span(&input, 1));
    copy.header().clear_name();
    return part = copy.output();
  }
  const int64_t block = b.node().Int("block_size", 1);
  const Ints blocks = {range.end - range.begin, (b.node().Int("K", 0) + block - 1) / block, -1};
  return part = weight == b.input(1)
                    ? beside.Op("Reshape", {input, beside.Constant("shape", blocks)})
                    : input;
}

// Without the bias.
Node& OutputSplitter::ProductFor(Range range, NodeBuilder& b) {
  const bool is_packed = IsPacked(b.node());
  const int64_t axis = is_packed ? 0 : static_cast<int64_t>(WeightSlotOf(b.node())->channel_axis);
  std::vector<Value*> inputs(b.node().inputs().begin(), b.node().inputs().end());
  for (size_t i = 1; i < std::min<size_t>(inputs.size(), is_packed ? 4 : 2); ++i) {
    if (inputs[i] != nullptr) inputs[i] = PartOf(inputs[i], axis, range, b);
  }
  Node& part = b.AddCopyOf(b.node(), inputs);
  part.KeepInputs(std::min<size_t>(inputs.size(), is_packed ? 5 : 2));
  if (is_packed) part.SetInt("N", range.end - range.begin);
  return part;
}

std::vector<Node*> OutputSplitter::SplitProduct(std::span<const int64_t> ends, NodeBuilder& b) {
  std::vector<Node*> parts;
  parts.reserve(ends.size());
  for (int64_t begin = 0; const int64_t end : ends) {
    parts.push_back(&ProductFor({std::exchange(begin, end), end, ends.back()}, b));
  }
  if (Value* bias = b.input(IsPacked(b.node()) ? 5 : 2)) b.Then("product", "Add", {bias});
  b.Become("Concat", {}, {{"axis", -1}});
  for (const Node* part : parts) b.node().set_input(b.node().inputs().size(), part->output());
  return parts;
}

// An id past the end still fails, in the last part.
std::vector<Node*> OutputSplitter::SplitLookup(std::span<const int64_t> ends, NodeBuilder& b) {
  const auto number = [&](int64_t value) {
    return b.Constant("row", Tensor::OfInts(std::span(&value, 1), {}));
  };
  Value* zero = number(0);
  Value* ids = b.Op("Cast", {b.input(1)}, {{"to", DataType::kInt64}});
  ids = b.Op("Where", {b.Op("Less", {ids, zero}), b.Op("Add", {ids, number(ends.back())}), ids});

  std::vector<Node*> parts;
  Value* rows = nullptr;
  Value* is_earlier = nullptr;
  for (int64_t begin = 0; const int64_t end : ends) {
    Value* is_reached = end < ends.back() ? b.Op("Less", {ids, number(end)}) : nullptr;
    Value* own =
        begin > 0 ? b.Op("Where", {is_earlier, zero, b.Op("Sub", {ids, number(begin)})}) : ids;
    if (is_reached != nullptr) own = b.Op("Where", {is_reached, own, zero});
    Value* table = PartOf(b.input(0), 0, {begin, end, ends.back()}, b);
    Value* found = parts.emplace_back(b.Op("Gather", {table, own})->producer())->output();
    if (is_reached == nullptr) {
      b.Become("Where", {b.OnAxis("Unsqueeze", is_earlier, -1), rows, found});
    } else {
      rows =
          begin > 0 ? b.Op("Where", {b.OnAxis("Unsqueeze", is_earlier, -1), rows, found}) : found;
    }
    is_earlier = is_reached;
    begin = end;
  }
  return parts;
}

std::vector<Node*> OutputSplitter::Split(Node& layer, std::span<const int64_t> ends) {
  if (ends.size() == 1) return {&layer};
  NodeBuilder b(analysis_, layer);
  std::vector<Value*> read(layer.inputs().begin(), layer.inputs().end());
  const std::vector<Node*> parts =
      layer.is("Gather") ? SplitLookup(ends, b) : SplitProduct(ends, b);
  // A runtime refuses two nodes of one name.
  for (size_t i = 0; i < parts.size() && !layer.name().empty(); ++i) {
    parts[i]->header().set_name(absl::StrCat(layer.name(), "_from_", i > 0 ? ends[i - 1] : 0));
  }
  b.Release(std::move(read));
  return parts;
}

}  // namespace onnxmill
