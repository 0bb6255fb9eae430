#include "passes/quantization/dynamic_forms.h"

#include <array>
#include <utility>

#include "engine/tensor/permuted_payload.h"

namespace onnxmill {
namespace {

class DynamicForms {
 public:
  DynamicForms(Int8Writer& writer, Spill& spill) : writer_(writer), spill_(spill) {}

  absl::Status WriteProduct(const IntegerLayer& layer) {
    Node& node = *writer_[layer.node];
    const std::span<Value* const> rounded = Rounded(layer);
    const Ints dims = {static_cast<int64_t>(layer.weight.inputs()), std::ssize(layer.scales)};
    Value* codes = writer_.TiedCodes(layer, /*as_rows=*/false);
    if (codes == nullptr) {
      ABSL_ASSIGN_OR_RETURN(const Tensor own, CodesOf(layer.weight, layer.scales, dims));
      codes = writer_.WeightPart(layer, "quantized", own);
    }
    NodeBuilder b(writer_.analysis(), node);
    if (!layer.bias.empty()) {
      const auto [holder, index] = writer_.BiasSlotOf(layer);
      writer_.SetInput(*holder, index,
                       b.Constant("bias", Tensor::FloatList(Int8Writer::CorrectedBias(layer))));
    }
    if (Value* bias = b.input(2)) b.Then("product", "Add", {bias});
    Value* sums =
        b.Op("MatMulInteger",
             {rounded[0], codes, rounded[2],
              writer_.WeightPart(layer, "zero_points", Zeros(DataType::kInt8, Ints{dims[1]}))});
    Value* scales = b.NamedOp(
        node.output()->name() + "_scales", "Mul",
        {rounded[1], writer_.WeightPart(layer, "scales", Tensor::FloatList(layer.scales))});
    Value* floats = b.Op("Cast", {sums}, {{"to", DataType::kFloat}});
    writer_.SetInput(node, 1, nullptr);
    b.Become("Mul", {floats, scales});
    return absl::OkStatus();
  }

  // ONNX Runtime's own operator has LSTM's inputs, outputs and attributes, with the matrices
  // turned.
  absl::Status WriteLstm(const IntegerLayer& layer) {
    Node& node = *writer_[layer.node];
    Builder b = writer_.Before(node, node.inputs()[1]);
    const Ints grid = {layer.dims[0], layer.dims[1]};
    for (const size_t input : {1, 2}) {
      const ChannelMatrix& matrix = input == 1 ? layer.weight : *layer.recurrence;
      const Floats& scales = input == 1 ? layer.scales : layer.recurrence_scales;
      ABSL_ASSIGN_OR_RETURN(
          const Tensor codes,
          CodesOf(matrix, scales, {grid[0], static_cast<int64_t>(matrix.columns), grid[1]}));
      writer_.SetInput(node, input, b.Constant("quantized", codes));
      node.set_input(6 + (2 * input), b.Constant("scales", Tensor::OfFloats(scales, grid)));
      node.set_input(7 + (2 * input), b.Constant("zero_points", Zeros(DataType::kInt8, grid)));
    }
    node.RemoveAttribute("layout");
    node.header().set_op_type("DynamicQuantizeLSTM");
    node.header().set_domain("com.microsoft");
    node.graph().model().Import(node.domain());
    return absl::OkStatus();
  }

 private:
  // The codes, the scale and the zero point of the layer's input, which its readers share.
  std::span<Value* const> Rounded(const IntegerLayer& layer) {
    Node& node = *writer_[layer.node];
    Value* input = writer_.SmoothedInput(layer);
    Node*& rounding = roundings_[{input, &node.graph()}];
    if (rounding == nullptr) {
      rounding = &writer_.Before(node, input).Add("DynamicQuantizeLinear", std::array{input}, 3);
    }
    return rounding->outputs();
  }

  // With the outputs along the last of `dims`.
  absl::StatusOr<Tensor> CodesOf(const ChannelMatrix& matrix, const Floats& scales,
                                 const Ints& dims) {
    PayloadPtr codes = Int8Codes(matrix, scales);
    if (matrix.outputs_are_rows) {
      const Ints stored = {dims.size() == 3 ? dims[0] : 1, dims.back(), dims[dims.size() - 2]};
      ABSL_ASSIGN_OR_RETURN(codes,
                            permuter_.Permute(std::move(codes), 1, stored, Ints{0, 2, 1}, spill_));
    }
    return Tensor(DataType::kInt8, dims, std::move(codes));
  }

  Int8Writer& writer_;
  Spill& spill_;
  Permuter permuter_;
  absl::flat_hash_map<std::pair<const Value*, const Graph*>, Node*> roundings_;
};

}  // namespace

absl::Status WriteDynamic(IntegerLayers layers, Int8Writer& writer, Spill& spill) {
  DynamicForms forms(writer, spill);
  for (const IntegerLayer* layer : layers) {
    ABSL_RETURN_IF_ERROR(layer->recurrence ? forms.WriteLstm(*layer) : forms.WriteProduct(*layer));
  }
  return absl::OkStatus();
}

}  // namespace onnxmill
