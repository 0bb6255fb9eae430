// Rounds weights to 8 bits, and each activation as the model runs, on a grid of its own range.
//
//   MatMul(x, w)  ->  q, s, z = DynamicQuantizeLinear(x)
//                     Mul(Cast(MatMulInteger(q, w: int8, z)), Mul(s, w_scales))

#include <algorithm>
#include <array>

#include "engine/tensor/permuted_payload.h"
#include "passes/quantization/int8_job.h"
#include "passes/quantization/weight_plan.h"

namespace onnxmill {
namespace {

std::string_view ObjectionAtRunTime(const Layer& layer) {
  if (layer.use == WeightUse::kFilters) return "a Conv gets faster only with quantize_static";
  return layer.weight.floats->size() < 4 * kKiB ? "it is too small to gain" : "";
}

class DynamicForms {
 public:
  DynamicForms(Int8Writer& writer, Spill& spill) : writer_(writer), spill_(spill) {}

  absl::Status WriteProduct(const Int8Layer& layer) {
    Node& node = *writer_[layer.node];
    const std::span<Value* const> rounded = Rounded(layer);
    const Ints dims = {static_cast<int64_t>(layer.weight.inputs()), std::ssize(layer.scales)};
    ABSL_ASSIGN_OR_RETURN(const Tensor codes, CodesOf(layer.weight, layer.scales, dims));
    NodeBuilder b(writer_.analysis(), node);
    if (!layer.bias.empty()) {
      Node& holder = layer.bias_add != nullptr ? *writer_[layer.bias_add] : node;
      const size_t index = &holder == &node ? 2 : (holder.inputs()[0] == node.output() ? 1 : 0);
      writer_.SetInput(holder, index,
                       b.Constant("bias", Tensor::FloatList(Int8Writer::CorrectedBias(layer))));
    }
    if (Value* bias = b.input(2)) b.Then("product", "Add", {bias});
    Value* sums =
        b.Op("MatMulInteger",
             {rounded[0], writer_.WeightPart(layer, "quantized", codes), rounded[2],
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
  absl::Status WriteLstm(const Int8Layer& layer) {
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
  std::span<Value* const> Rounded(const Int8Layer& layer) {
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

absl::Status QuantizeDynamic(Model& model, PassContext& context) {
  std::optional<EditContext> tables;
  const auto write = [&](const Study&, std::span<const Int8Layer* const> layers,
                         const KeptNodes& kept, Int8Writer& writer,
                         Model& result) -> absl::StatusOr<std::vector<const Node*>> {
    DynamicForms forms(writer, context.spill());
    for (const Int8Layer* layer : layers) {
      ABSL_RETURN_IF_ERROR(layer->recurrence ? forms.WriteLstm(*layer)
                                             : forms.WriteProduct(*layer));
    }
    writer.Finish();
    // A limit has to hold with the tables rounded too. Only the last result's figures count.
    KeptNodes lookups;
    for (const auto& [node, why] : kept) lookups.emplace(writer[node], why);
    tables.emplace(context.execution(), context.spill());
    ABSL_RETURN_IF_ERROR(QuantizeTables(result, lookups, *tables));
    return std::vector<const Node*>();
  };
  const PassOptions& options = context.options();
  ABSL_RETURN_IF_ERROR(QuantizeLayers(model,
                                      {.name = "quantize_dynamic",
                                       .least_opset = 11,
                                       .settings = {MaxCodeFor(options), options.Bool("calibrate")},
                                       .objection = ObjectionAtRunTime,
                                       .write = write},
                                      context));
  context.Count("tables_quantized", tables->counter("quantized"));
  context.NoteRounding(tables->outcome().rounding);
  for (const auto& meter : tables->outcome().losses) context.NoteLoss(meter);
  return absl::OkStatus();
}

}  // namespace

PassDescriptor QuantizeDynamicPass() {
  return {
      .name = "quantize_dynamic",
      .summary =
          "Compute MatMul, Gemm and LSTM in 8-bit integers, on grids that are found at run time.",
      .details =
          "It is the pass for transformers' encoders and recurrent networks, and needs opset 11 "
          "and no samples. A product becomes DynamicQuantizeLinear and MatMulInteger, which ONNX "
          "Runtime fuses "
          "into one kernel, and an LSTM becomes ONNX Runtime's DynamicQuantizeLSTM. Weights have a "
          "scale for each output channel. Embedding tables get 8 bits with a scale for each row. "
          "A Conv stays float, since it would get slower. Decoders of language models lose too "
          "much this way: use quantize_weights for those. Functions are inlined.",
      .options = Int8Options(/*has_samples_anyway=*/false),
      .reads_weights = true,
      .run = QuantizeDynamic,
  };
}

}  // namespace onnxmill
