#include "engine/edit/byte_scales.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "engine/operators/traits.h"
#include "engine/tensor/scale_bytes.h"

namespace onnxmill {
namespace {

constexpr size_t kScalesInput = 2;

// The constant that a node of this operator makes `value` from.
std::optional<Tensor> ConstantBehind(std::string_view op, const Value* value, size_t index = 0) {
  const Node* node = value != nullptr ? value->producer() : nullptr;
  const Value* input = node != nullptr && node->is(op) ? node->optional_input(index) : nullptr;
  return input != nullptr ? input->constant() : std::nullopt;
}

std::vector<Node*> ReadersOfByteScales(const Model& model) {
  std::vector<Node*> nodes = model.graph().NodesInOrder();
  std::erase_if(nodes, [](const Node* it) {
    return !Has(*it, kRestoresWeight) || !FoldedScales(it->optional_input(kScalesInput));
  });
  return nodes;
}

}  // namespace

Value* AddByteScales(Builder& builder, Tensor bytes, PayloadPtr steps) {
  const Tensor column(DataType::kFloat, Ints{bytes.dims().front(), 1}, std::move(steps));
  Value* counts = builder.Op("Cast", {builder.Constant("scales", std::move(bytes))},
                             {{"to", DataType::kFloat}});
  return builder.Op("Mul", {counts, builder.Constant("steps", column)});
}

std::optional<Tensor> FoldedScales(const Value* scales) {
  const std::optional<Tensor> steps = ConstantBehind("Mul", scales, 1);
  if (!steps || steps->type() != DataType::kFloat) return std::nullopt;
  const std::optional<Tensor> bytes = ConstantBehind("Cast", scales->producer()->inputs()[0]);
  if (!bytes || (bytes->type() != DataType::kUint8 && bytes->type() != DataType::kInt8) ||
      bytes->rank() != 2 || bytes->byte_size() == 0 ||
      !std::ranges::equal(steps->dims(), Ints{bytes->dims().front(), 1})) {
    return std::nullopt;
  }
  return bytes->With(DataType::kFloat, ScalesOfBytes(bytes->payload(), steps->payload(),
                                                     bytes->type() == DataType::kInt8));
}

uint64_t BytesAddedByFolding(const Model& model) {
  ValueSet seen;
  uint64_t added = 0;
  for (const Node* node : ReadersOfByteScales(model)) {
    const Value* scales = node->inputs()[kScalesInput];
    if (!seen.insert(scales).second) continue;
    const uint64_t folded = FoldedScales(scales)->byte_size();
    const uint64_t stored =
        (folded / sizeof(float)) + ConstantBehind("Mul", scales, 1)->byte_size();
    added += folded - std::min(folded, stored);
  }
  return added;
}

int64_t FoldByteScales(Model& model) {
  const std::vector<Node*> readers = ReadersOfByteScales(model);
  ConstantReader reader;  // What it cannot read stays as it is.
  Analysis analysis(model, reader);
  const auto fold = [&](Value& value, Tensor content) {
    Node& maker = *value.producer();
    Builder builder(analysis, maker.graph(), nullptr);
    builder.MakeConstant(value, std::move(content));
    builder.Remove(maker);
  };
  int64_t count = 0;
  for (const Node* node : readers) {
    if (const std::optional<Tensor> scales = FoldedScales(node->inputs()[kScalesInput])) {
      fold(*node->inputs()[kScalesInput], *scales);
      ++count;
    }
    Value* blocks = node->inputs()[1];
    const std::optional<Tensor> codes = ConstantBehind("Reshape", blocks);
    // A table that shares the codes goes on sharing them.
    if (!codes || blocks->producer()->inputs()[0]->uses().size() > 1) continue;
    const std::optional<Ints> dims = reader.IntsOf(blocks->producer()->optional_input(1));
    if (dims && ElementCount(*dims) == ElementCount(codes->dims())) {
      fold(*blocks, Tensor(codes->type(), *dims, codes->payload()));
    }
  }
  return count;
}

}  // namespace onnxmill
