#include "passes/quantization/static_forms.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "engine/analysis/steering.h"
#include "passes/quantization/placement.h"

namespace onnxmill {
namespace {

// Each value gets one pair in each graph that reads it as integers.
class Pairs {
 public:
  Pairs(Int8Writer& writer, DataType type) : writer_(writer), type_(type) {}

  // Makes input `index` come from a DequantizeLinear. Returns the grid that it has: `grid`, or one
  // that it had already.
  Grid Read(Node& node, size_t index, Value* value, const Grid& grid) {
    const auto [entry, is_new] = pairs_.try_emplace({value, &node.graph()}, Pair{nullptr, grid});
    if (is_new) {
      entry->second.restored = &node.graph().NewValue(value->name() + "_rounded");
      Add(writer_.Before(node, value), value, *entry->second.restored, grid);
    }
    node.set_input(index, entry->second.restored);
    return entry->second.grid;
  }

  // `result` is an output of `node`, or that of an activation after it, which goes.
  void Make(Node& node, Value& result, const Grid& grid) {
    Value* exact = node.output();
    if (Node* activation = result.producer(); activation != &node) {
      for (size_t i = 1; i < activation->inputs().size(); ++i) {
        writer_.SetInput(*activation, i, nullptr);
      }
      node.graph().RemoveNode(*activation);
    } else {
      exact = &node.graph().NewValue(result.name() + "_exact");
      node.set_output(result.output_index(), exact);
    }
    Add({writer_.analysis(), node.graph(), node.graph().node_after(node), &result}, exact, result,
        grid);
    pairs_.try_emplace({&result, &node.graph()}, Pair{&result, grid});
  }

 private:
  struct Pair {
    Value* restored;
    Grid grid;
  };

  void Add(Builder b, Value* from, Value& to, const Grid& grid) const {
    Value* scale = b.Constant("scale", Tensor::OfFloats(std::array{grid.scale}, {}));
    Value* zero = b.Constant("zero_point", TensorOf(type_, {}, std::vector{grid.zero}));
    Value* codes = b.NamedOp(from->name() + "_quantized", "QuantizeLinear", {from, scale, zero});
    b.Define(to, "DequantizeLinear", {codes, scale, zero});
  }

  Int8Writer& writer_;
  DataType type_;
  absl::flat_hash_map<std::pair<const Value*, const Graph*>, Pair> pairs_;
};

void RestoreWeight(const IntegerLayer& layer, bool is_stored_as_floats, Int8Writer& writer) {
  Node& node = *writer[layer.node];
  Builder b = writer.Before(node, node.inputs()[1]);
  const int64_t axis =
      layer.weight.outputs_are_rows && layer.use != WeightUse::kTransposedFilters ? 0 : 1;
  Value* scales = writer.WeightPart(layer, "scales", Tensor::FloatList(layer.scales));
  Value* zeros = writer.WeightPart(layer, "zero_points",
                                   Zeros(DataType::kInt8, Ints{std::ssize(layer.scales)}));
  Value* codes = writer.TiedCodes(layer, layer.weight.outputs_are_rows);
  if (is_stored_as_floats) {
    Value* floats =
        layer.weight.factors.empty()
            ? node.inputs()[1]
            : writer.WeightPart(layer, "smoothed",
                                Tensor(DataType::kFloat, layer.dims, ScaledFloats(layer.weight)));
    codes = b.Op("QuantizeLinear", {floats, scales, zeros}, {{"axis", axis}});
  } else if (codes == nullptr) {
    codes = writer.WeightPart(
        layer, "quantized",
        Tensor(DataType::kInt8, layer.dims, Int8Codes(layer.weight, layer.scales)));
  }
  writer.SetInput(node, 1, b.Op("DequantizeLinear", {codes, scales, zeros}, {{"axis", axis}}));
}

// A bias's scale has to be the input's times the weight's.
void RestoreBias(const IntegerLayer& layer, const Grid& input, Int8Writer& writer) {
  const auto [node, index] = writer.BiasSlotOf(layer);
  if (node == nullptr) return;
  const Floats bias = Int8Writer::CorrectedBias(layer);
  Floats scales(bias.size());
  std::vector<int32_t> codes(bias.size());
  for (size_t i = 0; i < bias.size(); ++i) {
    scales[i] = input.scale * layer.scales[i];
    codes[i] =
        static_cast<int32_t>(std::clamp(std::nearbyint(bias[i] / scales[i]), -0x1p30F, 0x1p30F));
  }
  const Ints dims = {std::ssize(bias)};
  Builder b = writer.Before(*writer[layer.node], writer[layer.result()]);
  writer.SetInput(*node, index,
                  b.Op("DequantizeLinear",
                       {b.Constant("bias", TensorOf(DataType::kInt32, dims, codes)),
                        b.Constant("bias_scales", Tensor::FloatList(scales)),
                        b.Constant("bias_zero_points", Zeros(DataType::kInt32, dims))},
                       {{"axis", 0}}));
}

// ONNX Runtime quantizes the weight of a float layer that stands between two pairs, with one scale
// for all of it. A Sum of one input hides the first pair.
void ShieldFloatLayer(Node& node, Int8Writer& writer) {
  Value* input = node.optional_input(0);
  if (input == nullptr || input->producer() == nullptr ||
      !input->producer()->is("DequantizeLinear")) {
    return;
  }
  const Value* result = CodedResultOf(node);
  const Node* reader = OnlyReaderOf(result);
  if (reader != nullptr && reader->is("QuantizeLinear")) {
    node.set_input(0, writer.Before(node, input).Op("Sum", {input}));
  }
}

// ONNX Runtime takes a Relu or a Clip for part of the layer before it, and then leaves that layer
// in float unless a pair follows. A Sum of one input keeps the two apart.
void SeparateFromActivation(Node& layer, Int8Writer& writer) {
  Value& product = *layer.output();
  const Node* activation = OnlyReaderOf(&product);
  if (activation == nullptr || (!activation->is("Relu") && !activation->is("Clip"))) return;
  const Node* next = OnlyReaderOf(activation->output());
  if (next != nullptr && next->is("QuantizeLinear")) return;
  product.Interpose(
      [&] { return Builder::After(writer.analysis(), product, nullptr).Op("Sum", {&product}); });
}

// The other input of an Add that alone reads the Conv's result. Null if there is none.
const Value* ResidualOf(const IntegerLayer& layer) {
  const Node* add = layer.use == WeightUse::kFilters ? OnlyReaderOf(layer.result()) : nullptr;
  if (add == nullptr || !add->is("Add")) return nullptr;
  const Value* other = add->optional_input(add->optional_input(0) == layer.result() ? 1 : 0);
  return other != nullptr && !other->stored() ? other : nullptr;
}

}  // namespace

ValueSet ValuesToRound(const Model& model, const Form& form, std::vector<IntegerLayer>& layers,
                       KeptNodes& kept) {
  ValueSet coded;
  if (form.format == Form::Format::kTensorRt) {
    for (const IntegerLayer& layer : layers) {
      if (const Value* residual = ResidualOf(layer)) coded.insert(residual);
    }
    return coded;
  }
  for (const Value* value : FindSteeringValues(model)) {
    const Node* producer = value->producer();
    if (producer != nullptr && !producer->is("MatMul") && !producer->is("Gemm")) {
      kept.emplace(producer, "its result decides an index or a box");
    }
  }
  std::erase_if(layers, [&](const IntegerLayer& layer) {
    if (layer.use != WeightUse::kFilters) return false;
    // A Conv goes with the activation that its grid would stand for.
    const auto activation = kept.find(CodedResultOf(*layer.node)->producer());
    if (activation != kept.end()) kept.emplace(layer.node, std::string(activation->second));
    if (!kept.contains(layer.node)) coded.insert(CodedResultOf(*layer.node));
    return kept.contains(layer.node);
  });
  std::vector<const IntegerLayer*> all;
  all.reserve(layers.size());
  for (const IntegerLayer& layer : layers) all.push_back(&layer);
  for (const Node* node : IntegerOperators(model, all, [](auto&&...) { return true; })) {
    coded.insert(CodedResultOf(*node));
  }
  return coded;
}

std::vector<const Node*> WriteForOnnxRuntime(const Model& model, const Calibration& calibration,
                                             IntegerLayers layers, const KeptNodes& kept,
                                             Int8Writer& writer) {
  std::vector<const Node*> operators =
      IntegerOperators(model, layers, [&](const Node& node, const Value& result) {
        return !kept.contains(&node) && !kept.contains(result.producer()) &&
               calibration.grids.contains(&result);
      });
  absl::flat_hash_map<const Node*, const IntegerLayer*> chosen;
  for (const Node* node : operators) chosen[node] = nullptr;
  for (const IntegerLayer* layer : layers) chosen[layer->node] = layer;
  Pairs pairs(writer, DataType::kUint8);
  std::vector<Node*> float_layers;
  for (const Node* original : model.graph().NodesInOrder()) {
    Node& node = *writer[original];
    const auto found = chosen.find(original);
    if (found == chosen.end()) {
      if (Has(*original, kAppliesWeights)) float_layers.push_back(&node);
      continue;
    }
    std::optional<Grid> shared;
    if (const IntegerLayer* layer = found->second) {
      const Grid input = pairs.Read(node, 0, writer.SmoothedInput(*layer), *layer->input_grid);
      RestoreWeight(*layer, /*is_stored_as_floats=*/false, writer);
      RestoreBias(*layer, input, writer);
      if (layer->use != WeightUse::kFilters) continue;
    } else {
      for (size_t i = 0; const Value* input : DataInputsOf(*original)) {
        const auto own = calibration.grids.find(input);
        shared = pairs.Read(node, i++, writer[input],
                            own != calibration.grids.end() ? own->second : Grid());
      }
    }
    for (const Value* result : CodedResultsOf(*original)) {
      pairs.Make(node, *writer[result],
                 SharesItsGrid(*original) ? *shared : calibration.grids.at(result));
    }
  }
  for (Node* node : float_layers) ShieldFloatLayer(*node, writer);
  for (const IntegerLayer* layer : layers) {
    if (layer->use == WeightUse::kMatrix) SeparateFromActivation(*writer[layer->node], writer);
  }
  return operators;
}

void WriteForTensorRt(const Calibration& calibration, IntegerLayers layers, Int8Writer& writer) {
  Pairs pairs(writer, DataType::kInt8);
  for (const IntegerLayer* layer : layers) {
    Node& node = *writer[layer->node];
    pairs.Read(node, 0, writer.SmoothedInput(*layer), *layer->input_grid);
    RestoreWeight(*layer, /*is_stored_as_floats=*/true, writer);
    if (const auto [holder, index] = writer.BiasSlotOf(*layer); holder != nullptr) {
      Builder b = writer.Before(node, writer[layer->result()]);
      writer.SetInput(*holder, index,
                      b.Constant("bias", Tensor::FloatList(Int8Writer::CorrectedBias(*layer))));
    }
  }
  // The Add goes into the first of its Convs, and takes the other branch as integers.
  absl::flat_hash_set<const Node*> sums;
  for (const IntegerLayer* layer : layers) {
    const Value* residual = ResidualOf(*layer);
    const Node* add = OnlyReaderOf(layer->result());
    if (!calibration.grids.contains(residual) || !sums.insert(add).second) continue;
    // A pair of its own, since that of a layer which reads it too may come later.
    Pairs(writer, DataType::kInt8)
        .Read(*writer[add], add->inputs()[0] == residual ? 0 : 1, writer[residual],
              calibration.grids.at(residual));
  }
}

}  // namespace onnxmill
