#include "passes/ir/operands.h"

#include <concepts>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"

namespace onnxmill {
namespace {

// A set of input indices. The last bit stands for itself and all after it.
using Inputs = uint32_t;
constexpr size_t kLastBit = 31;

constexpr Inputs At(std::integral auto... indices) { return ((Inputs{1} << indices) | ...); }
constexpr Inputs From(int first) { return ~Inputs{0} << first; }

using Table = absl::flat_hash_map<std::string_view, Inputs>;

const Table& ShapeOperands() {
  static const absl::NoDestructor<Table> kTable({
      {"AffineGrid", At(1)},
      {"BlackmanWindow", At(0)},
      {"CenterCropPad", At(1)},
      {"Col2Im", At(1, 2)},
      {"ConstantOfShape", At(0)},
      {"DFT", At(1, 2)},
      {"Expand", At(1)},
      {"HammingWindow", At(0)},
      {"HannWindow", At(0)},
      {"MaxUnpool", At(2)},
      {"MelWeightMatrix", At(0, 1)},
      {"OneHot", At(0, 1)},
      {"Pad", At(1, 3)},
      {"Range", At(0, 1, 2)},
      {"ReduceL1", At(1)},
      {"ReduceL2", At(1)},
      {"ReduceLogSum", At(1)},
      {"ReduceLogSumExp", At(1)},
      {"ReduceMax", At(1)},
      {"ReduceMean", At(1)},
      {"ReduceMin", At(1)},
      {"ReduceProd", At(1)},
      {"ReduceSum", At(1)},
      {"ReduceSumSquare", At(1)},
      {"Reshape", At(1)},
      {"Resize", From(1)},
      {"STFT", At(1, 3)},
      {"Slice", From(1)},
      {"Split", At(1)},
      {"SplitToSequence", At(1)},
      {"Squeeze", At(1)},
      {"Tile", From(1)},
      {"TopK", At(1)},
      {"Unsqueeze", At(1)},
      {"Upsample", At(1)},
  });
  return *kTable;
}

// Looked up in any domain: ONNX Runtime has its own versions of several, with the same inputs.
const Table& OtherSteeringOperands() {
  static const absl::NoDestructor<Table> kTable({
      // Indices, counts and positions.
      {"Compress", At(1)},
      {"CumProd", At(1)},
      {"CumSum", At(1)},
      {"Gather", At(1)},
      {"GatherElements", At(1)},
      {"GatherND", At(1)},
      {"If", At(0)},
      {"Loop", At(0, 1)},
      {"MaxRoiPool", At(1)},
      {"MaxUnpool", At(1)},
      {"MelWeightMatrix", From(2)},
      {"NonMaxSuppression", From(2)},
      {"NonZero", At(0)},
      {"ReverseSequence", At(1)},
      {"RoiAlign", At(2)},
      {"Scatter", At(1)},
      {"ScatterElements", At(1)},
      {"ScatterND", At(1)},
      {"SequenceAt", At(1)},
      {"SequenceErase", At(1)},
      {"SequenceInsert", At(2)},
      {"TensorScatter", At(2)},
      {"Trilu", At(1)},
      {"Unique", At(0)},
      // Scales and zero points. The other inputs of the QLinear operators are integers.
      {"DequantizeLinear", From(1)},
      {"DynamicQuantizeLSTM", From(8)},
      {"DynamicQuantizeMatMul", At(2, 3)},
      {"GatherBlockQuantized", From(1)},
      {"MatMulBnb4", At(2)},
      {"MatMulIntegerToFloat", At(2, 3, 4, 5)},
      {"MatMulNBits", At(2, 3, 4)},
      {"QAttention", At(3, 4, 6, 7)},
      {"QEmbedLayerNormalization", From(8)},
      {"QGemm", From(1)},
      {"QMoE", At(3, 6, 9)},
      {"QuantizeLinear", From(1)},
  });
  return *kTable;
}

bool IsListed(const Table& table, const Use& use) {
  const auto row = table.find(use.node->op_type());
  return row != table.end() && (row->second & At(std::min(use.index, kLastBit))) != 0;
}

// A dynamically quantized model keeps a weight's scale as a factor of the activation's.
bool MultipliesADynamicScale(const Use& use) {
  if (!use.node->is("Mul") || use.index > 1) return false;
  const Value* other = use.node->optional_input(1 - use.index);
  return other != nullptr && other->producer() != nullptr &&
         other->producer()->is("DynamicQuantizeLinear") && other->output_index() == 1 &&
         use.node->optional_input(use.index)->is_constant();
}

}  // namespace

bool IsShapeOperand(const Use& use) {
  return IsDefaultDomain(use.node->domain()) && IsListed(ShapeOperands(), use);
}

bool IsSteeringOperand(const Use& use) {
  return IsListed(ShapeOperands(), use) || IsListed(OtherSteeringOperands(), use) ||
         (use.node->op_type().starts_with("QLinear") && use.index > 0) ||
         MultipliesADynamicScale(use);
}

ValueSet FindShapeOperands(const Model& model) {
  ValueSet operands;
  std::vector<const Value*> pending;
  const auto add = [&](const Value* value) {
    if (operands.insert(value).second) pending.push_back(value);
  };
  absl::flat_hash_map<const Value*, std::vector<const Value*>> arguments;  // By parameter.
  for (Node& node : model.AllNodes()) {
    const Function* function = model.callee(node);
    const std::vector<Value*> parameters =
        function != nullptr ? function->body->inputs() : std::vector<Value*>();
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const Value* input = node.inputs()[i];
      if (input == nullptr) continue;
      if (i < parameters.size()) arguments[parameters[i]].push_back(input);
      if (IsShapeOperand({&node, i})) add(input);
    }
  }
  while (!pending.empty()) {
    const auto found = arguments.find(pending.back());
    pending.pop_back();
    if (found != arguments.end()) std::ranges::for_each(found->second, add);
  }
  return operands;
}

}  // namespace onnxmill
