// Rounds weights and activations to 8 bits, on grids that are fixed from samples.
//
//   Relu(Conv(x, w, b))  ->  DQ(Q(Conv(DQ(Q(x)), DQ(w: int8), DQ(b: int32))))

#include <algorithm>

#include "engine/analysis/steering.h"
#include "passes/quantization/int8_job.h"
#include "passes/quantization/placement.h"
#include "passes/quantization/static_forms.h"

namespace onnxmill {
namespace {

std::string_view ObjectionToPairs(const Layer& layer) {
  if (layer.recurrence) {
    return "ONNX Runtime has an integer kernel for it only in quantize_dynamic's form";
  }
  return layer.node->optional_input(2) != nullptr && layer.bias.empty()
             ? "its bias is not a constant for each channel"
             : "";
}

std::string_view ObjectionOfTensorRt(const Layer& layer) {
  constexpr uint64_t kLeastSide = 16;
  const bool is_thin = layer.use == WeightUse::kMatrix &&
                       std::min(layer.weight.rows, layer.weight.columns) < kLeastSide;
  return is_thin ? "it is too thin for TensorRT's integer kernels" : ObjectionToPairs(layer);
}

// A float layer among integer ones costs two changes of layout, and on ordinary layers keeping one
// gained no accuracy. So only one that adds over 10% of noise stays, and a large one has to add
// more.
void KeepWhatLosesMoreThanItGains(std::vector<const Int8Layer*>& layers, KeptNodes& kept) {
  constexpr double kHarmless = 0.01;
  constexpr double kHarmForAllWork = 0.5;
  double work = 0;
  for (const Int8Layer* layer : layers) work += layer->work;
  std::erase_if(layers, [&](const Int8Layer* layer) {
    if (layer->harm <= kHarmless + (kHarmForAllWork * layer->work / work)) return false;
    kept.emplace(layer->node, absl::StrCat(DescribeHarm(*layer), ", for little gain"));
    return true;
  });
}

std::vector<const Layer*> AsLayers(std::span<const Int8Layer* const> layers) {
  return {layers.begin(), layers.end()};
}

void PlaceForOnnxRuntime(const Model& model, Int8Recipe& recipe) {
  recipe.coded = [&model](std::vector<Layer>& layers, KeptNodes& kept) {
    for (const Value* value : FindSteeringValues(model)) {
      if (value->producer() != nullptr && !value->producer()->is("MatMul") &&
          !value->producer()->is("Gemm")) {
        kept.emplace(value->producer(), "its result decides an index or a box");
      }
    }
    ValueSet coded;
    std::erase_if(layers, [&](const Layer& layer) {
      if (layer.use != WeightUse::kFilters) return false;
      // A Conv goes with the activation that its grid would stand for.
      const auto activation = kept.find(CodedResultOf(*layer.node)->producer());
      if (activation != kept.end()) kept.emplace(layer.node, std::string(activation->second));
      if (!kept.contains(layer.node)) coded.insert(CodedResultOf(*layer.node));
      return kept.contains(layer.node);
    });
    std::vector<const Layer*> all;
    all.reserve(layers.size());
    for (const Layer& layer : layers) all.push_back(&layer);
    for (const Node* node : IntegerOperators(model, all, [](auto&&...) { return true; })) {
      coded.insert(CodedResultOf(*node));
    }
    return coded;
  };
  recipe.write = [&model](const Study& study, std::span<const Int8Layer* const> layers,
                          const KeptNodes& kept, Int8Writer& writer, Model&) {
    const std::vector<const Node*> operators =
        IntegerOperators(model, AsLayers(layers), [&](const Node& node, const Value& result) {
          return !kept.contains(&node) && !kept.contains(result.producer()) &&
                 study.grids.contains(&result);
        });
    WriteForOnnxRuntime(model, study, layers, operators, writer);
    return operators;
  };
}

void PlaceForTensorRt(Int8Recipe& recipe, PassContext& context) {
  context.NoteForAnAccelerator();
  recipe.objection = ObjectionOfTensorRt;
  recipe.settings.max_code = 127;
  recipe.settings.grids->is_symmetric = true;
  recipe.coded = [](const std::vector<Layer>& layers, KeptNodes&) {
    ValueSet coded;
    for (const Layer& layer : layers) {
      if (const Value* residual = ResidualOf(layer)) coded.insert(residual);
    }
    return coded;
  };
  recipe.write = [](const Study& study, std::span<const Int8Layer* const> layers, const KeptNodes&,
                    Int8Writer& writer, Model&) {
    WriteForTensorRt(study, layers, writer);
    return std::vector<const Node*>();
  };
}

absl::Status QuantizeStatic(Model& model, PassContext& context) {
  const PassOptions& options = context.options();
  GridChoice grids = {.method = GridChoice::Method::kPercentile};
  if (options.String("method") == "minmax") grids.method = GridChoice::Method::kMinMax;
  if (options.String("method") == "mse") grids.method = GridChoice::Method::kLeastError;
  Int8Recipe recipe = {.name = "quantize_static",
                       .least_opset = 13,
                       .settings = {MaxCodeFor(options), options.Bool("calibrate"), grids},
                       .objection = ObjectionToPairs,
                       .prune = KeepWhatLosesMoreThanItGains};
  options.String("target") == "tensorrt" ? PlaceForTensorRt(recipe, context)
                                         : PlaceForOnnxRuntime(model, recipe);
  return QuantizeLayers(model, recipe, context);
}

}  // namespace

PassDescriptor QuantizeStaticPass() {
  std::vector<OptionDescriptor> options = {
      {.key = "target",
       .type = OptionType::kString,
       .summary = "onnxruntime or tensorrt.",
       .default_value = "onnxruntime",
       .choices = {"onnxruntime", "tensorrt"}},
      {.key = "method",
       .type = OptionType::kString,
       .summary = "How an activation's range is chosen: percentile leaves out 1 value in 100,000 "
                  "at each end, minmax none, and mse what gives the least squared error.",
       .default_value = "percentile",
       .choices = {"percentile", "minmax", "mse"}}};
  std::ranges::move(Int8Options(/*has_samples_anyway=*/true), std::back_inserter(options));
  return {
      .name = "quantize_static",
      .summary = "Compute layers in 8-bit integers, on grids that are fixed from samples.",
      .details =
          "It is the pass for convolutional networks, and needs samples and opset 13. It writes "
          "pairs of QuantizeLinear and DequantizeLinear where ONNX Runtime "
          "fuses them into integer kernels: around each Conv, before each Gemm and MatMul that has "
          "a constant weight, and around the sums, pools and "
          "moves that lead from a Conv to another layer. Activations are unsigned, weights are "
          "signed with a scale for each channel, and biases are int32, "
          "corrected for the weights' mean error. A Relu, or a Clip from 0, becomes part of the "
          "grid. A layer stays float if it would add much noise for its share of the work; "
          "the report gives the reason for each node. Put simplify first, which takes "
          "BatchNormalization into the weights. "
          "For tensorrt, pairs are signed and symmetric, and stand only on the layers' inputs, on "
          "their float weights and on residual branches. That form has not been run on a GPU. "
          "Functions are inlined.",
      .options = std::move(options),
      .reads_weights = true,
      .needs_samples = true,
      .run = QuantizeStatic,
  };
}

}  // namespace onnxmill
