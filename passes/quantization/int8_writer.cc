#include "passes/quantization/int8_writer.h"

#include <algorithm>
#include <utility>

namespace onnxmill {

Value* Int8Writer::SmoothedInput(const IntegerLayer& layer) {
  Node& node = *clone_[layer.node];
  Value* input = node.inputs().front();
  const Floats& factors = layer.weight.factors;
  if (factors.empty()) return input;
  // The forms are written one after another, so a later one may have the earlier reader.
  Value*& smoothed = smoothed_[{input, &node.graph(), layer.form.input, factors}];
  if (smoothed != nullptr) return smoothed;
  Floats inverses(factors.size());
  std::ranges::transform(factors, inverses.begin(), [](float it) { return 1 / it; });
  Ints dims(layer.use == WeightUse::kFilters ? layer.dims.size() - 1 : 1, 1);
  dims.front() = std::ssize(factors);
  Builder b = Before(node, input);
  return smoothed = b.NamedOp(input->name() + "_smoothed", "Mul",
                              {input, b.Constant("factors", Tensor::OfFloats(inverses, dims))});
}

Value* Int8Writer::WeightPart(const IntegerLayer& layer, std::string_view role,
                              const Tensor& content) {
  Value*& part = parts_[{layer.stored, std::string(role), layer.is_transposed,
                         layer.weight.outputs_are_rows, layer.scales}];
  if (part != nullptr) return part;
  const Value& stored = *clone_[layer.stored];
  return part = &stored.graph().AddConstant(absl::StrCat(stored.name(), "_", role), content);
}

void Int8Writer::Tie(const IntegerLayer& layer, const Weight& table) {
  const std::span<const int64_t> dims = table.tensor.dims();
  const ChannelMatrix rows = {table.tensor.payload(), static_cast<uint64_t>(dims[0]),
                              static_cast<uint64_t>(dims[1]), /*outputs_are_rows=*/true};
  Value* codes = tied_[{layer.stored, layer.scales}] =
      WeightPart(layer, "table", Tensor(DataType::kInt8, dims, Int8Codes(rows, layer.scales)));
  Value* scales = WeightPart(layer, "scales", Tensor::FloatList(layer.scales));
  for (const Layer& lookup : table.layers) {
    NodeBuilder b(analysis_, *clone_[lookup.node]);
    Value* steps = b.Op("Cast", {b.Op("Gather", {codes, b.input(1)})}, {{"to", DataType::kFloat}});
    replaced_.push_back(b.input(0));
    b.Become("Mul", {steps, b.OnAxis("Unsqueeze", b.Op("Gather", {scales, b.input(1)}), -1)});
  }
}

Value* Int8Writer::TiedCodes(const IntegerLayer& layer, bool as_rows) {
  const auto found = tied_.find(std::pair(layer.stored, layer.scales));
  if (found == tied_.end() || !layer.reads_rows) return nullptr;
  // A runtime folds the Transpose of a constant when it loads the model.
  return as_rows ? found->second
                 : Before(*clone_[layer.node], found->second)
                       .Op("Transpose", {found->second}, {{"perm", Ints{1, 0}}});
}

Floats Int8Writer::CorrectedBias(const IntegerLayer& layer) {
  Floats bias = layer.bias;
  bias.resize(layer.effect.shifts.size());
  for (size_t i = 0; i < bias.size(); ++i) bias[i] -= layer.effect.shifts[i];
  return bias;
}

std::pair<Node*, size_t> Int8Writer::BiasSlotOf(const IntegerLayer& layer) const {
  if (layer.bias_add == nullptr) {
    return {layer.node->is("MatMul") ? nullptr : clone_[layer.node], 2};
  }
  return {clone_[layer.bias_add], layer.bias_add->inputs()[0] == layer.node->output() ? 1 : 0};
}

void Int8Writer::SetInput(Node& node, size_t index, Value* value) {
  replaced_.push_back(node.optional_input(index));
  node.set_input(index, value);
}

void Int8Writer::Finish() {
  Builder(analysis_, copy_.graph(), nullptr).Release(std::exchange(replaced_, {}));
}

}  // namespace onnxmill
