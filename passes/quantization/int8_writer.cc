#include "passes/quantization/int8_writer.h"

#include <algorithm>
#include <utility>

namespace onnxmill {

Value* Int8Writer::SmoothedInput(const IntegerLayer& layer) {
  Node& node = *clone_[layer.node];
  Value* input = node.inputs().front();
  const Floats& factors = layer.weight.factors;
  if (factors.empty()) return input;
  Value*& smoothed = smoothed_[{input, &node.graph(), factors}];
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
