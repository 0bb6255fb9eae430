#include "passes/quantization/time_model.h"

#include <algorithm>

#include "engine/samples/model_inputs.h"
#include "passes/quantization/placement.h"

namespace onnxmill {
namespace {

// For each multiply-add, each weight, each value that goes in, and each that comes out. A value
// goes into a Conv once for each tap that meets it.
struct KernelRates {
  double multiply_add;
  double weight;
  double input;
  double output;
};

#include "passes/quantization/kernel_rates.inc"

// What any node costs, however little it does.
constexpr double kNodeOverhead = 1000;

const KernelRates& RatesOf(const Layer& layer, const Tensor& weight, const Form* form,
                           bool is_one_row) {
  const Form::Input input = form != nullptr ? form->input : Form::Input::kFloat;
  if (layer.use == WeightUse::kFilters || layer.use == WeightUse::kTransposedFilters) {
    const bool is_depthwise = weight.dims()[1] == 1 && layer.node->Int("group", 1) > 1;
    if (input == Form::Input::kStatic) return is_depthwise ? kStaticDepthwise : kStaticConv;
    return is_depthwise ? kFloatDepthwise : kFloatConv;
  }
  // One row has kernels of its own, which take as long as reading the weight does.
  if (input == Form::Input::kStatic) return is_one_row ? kStaticRow : kStaticMatrix;
  if (input == Form::Input::kDynamic) return is_one_row ? kDynamicRow : kDynamicMatrix;
  if (form == nullptr || form->format != Form::Format::kMatMulNBits) {
    return is_one_row ? kFloatRow : kFloatMatrix;
  }
  if (form->bits == 4) return is_one_row ? kInt4Row : kInt4Matrix;
  return is_one_row ? kInt8BlocksRow : kInt8BlocksMatrix;
}

// Empty unless the model has a cache.
std::optional<double> TokensIn(const Feeds& feeds, std::span<const ModelInput> inputs) {
  const auto tokens = std::ranges::find(inputs, v1::ROLE_TOKENS, &ModelInput::role);
  if (tokens == inputs.end() ||
      std::ranges::count(inputs, v1::ROLE_CACHE, &ModelInput::role) == 0) {
    return std::nullopt;
  }
  const auto feed = std::ranges::find(feeds, tokens->name, &NamedValue::name);
  if (feed == feeds.end() || feed->parts.empty()) return 1;
  return std::max(static_cast<double>(*ElementCount(feed->parts.front().dims())), 1.0);
}

bool IsStatic(const Form* form) { return form != nullptr && form->input == Form::Input::kStatic; }

}  // namespace

absl::StatusOr<TimeModel> TimeModel::Of(const Model& model, std::span<const Weight> weights,
                                        const Samples& samples, EditContext& context) {
  TimeModel it(model);
  ABSL_ASSIGN_OR_RETURN(const Feeds feeds, samples.Read(samples.All().largest.front()));
  ABSL_ASSIGN_OR_RETURN(it.footprints_, EstimateFootprints(model, feeds, 4 * kGiB));
  ABSL_ASSIGN_OR_RETURN(const std::vector<ModelInput> inputs, InputsOf(model));
  const std::optional<double> tokens = TokensIn(feeds, inputs);
  it.is_for_a_token_ = tokens.has_value();
  it.tokens_ = tokens.value_or(1);
  for (const Weight& weight : weights) {
    for (const Layer& layer : weight.layers) it.weights_[layer.id()] = &weight;
  }
  KeptNodes unfit;
  ABSL_ASSIGN_OR_RETURN(
      it.static_layers_,
      FindIntegerLayers(model, Analysis::OfModel(model, context.reader()), weights,
                        {.input = Form::Input::kStatic}, unfit, context.spill()));
  std::vector<const IntegerLayer*> all;
  all.reserve(it.static_layers_.size());
  for (const IntegerLayer& layer : it.static_layers_) all.push_back(&layer);
  it.all_static_ = it.RegionOf(all);
  return it;
}

double TimeModel::Elements(const Value* value) const {
  const bool is_activation = value != nullptr && !value->stored();
  return is_activation ? static_cast<double>(footprints_.Of(value)) / sizeof(float) / tokens_ : 0;
}

double TimeModel::KernelTime(const Layer& layer, const Form* form) const {
  if (layer.is_table()) return 0;
  const Tensor& weight = weights_.at(layer.id())->tensor;
  const auto values = static_cast<double>(*ElementCount(weight.dims()));
  const double out = Elements(layer.node->optional_output(0));
  const auto known = footprints_.multiply_adds.find(layer.node);
  const int64_t channels = layer.reads_rows ? weight.dims().front() : weight.dims().back();
  const double work = known != footprints_.multiply_adds.end()
                          ? static_cast<double>(known->second) / tokens_
                          : out * values / std::max(static_cast<double>(channels), 1.0);
  const double in = work / std::max(static_cast<double>(channels), 1.0);
  const auto time_at = [&](const KernelRates& rates) {
    return (work * rates.multiply_add) + (values * rates.weight) + (in * rates.input) +
           (out * rates.output);
  };
  // More rows never take less time than one.
  const double for_one_row = time_at(RatesOf(layer, weight, form, /*is_one_row=*/true));
  if (work < 2 * values) return for_one_row;
  return std::max(for_one_row, time_at(RatesOf(layer, weight, form, /*is_one_row=*/false)));
}

double TimeModel::OperatorTime(const Node& node) const {
  const double out = Elements(node.optional_output(0));
  if (const auto work = footprints_.multiply_adds.find(&node);
      work != footprints_.multiply_adds.end()) {
    // An attention also has a Softmax over what it holds.
    const double scores = static_cast<double>(footprints_.WorkingOf(node)) / sizeof(float);
    return ((static_cast<double>(work->second) * kFloatMatrix.multiply_add) +
            (Has(node, kAttends) ? scores * kHeavyOperator : 0)) /
           tokens_;
  }
  if (Has(node, kReshapes | kReadsOnlyDims) || node.is("Identity")) return 0;
  if (MovesValues(node)) return out * kPlainOperator;
  const bool is_plain = Has(node, kCarriesMask | kKeepsLarge | kSums) || node.is("Div");
  return std::max(out, Elements(node.optional_input(0))) *
         (is_plain ? kPlainOperator : kHeavyOperator);
}

TimeModel::Region TimeModel::RegionOf(IntegerLayers layers) const {
  std::vector<const Node*> nodes =
      IntegerOperators(*model_, layers, [](auto&&...) { return true; });
  for (const IntegerLayer* layer : layers) {
    if (layer->use == WeightUse::kFilters) nodes.push_back(layer->node);
  }
  Region region;
  for (const Node* node : nodes) {
    region.nodes.insert(node);
    for (const Value* result : CodedResultsOf(*node)) region.made.insert(result);
  }
  return region;
}

bool TimeModel::Leaves(const Value& value, const Region& region) const {
  return value.is_output() || std::ranges::any_of(value.uses(), [&](const Use& use) {
           return !region.nodes.contains(use.node) && !Has(*use.node, kReadsOnlyDims);
         });
}

double TimeModel::BorderOf(const Region& region) const {
  ValueSet entering;
  double elements = 0;
  for (const Node* node : model_->graph().NodesInOrder()) {
    if (!region.nodes.contains(node)) continue;
    for (const Value* input : node->is("Conv") ? node->inputs().first(1) : DataInputsOf(*node)) {
      if (!region.made.contains(input) && entering.insert(input).second) {
        elements += Elements(input);
      }
    }
    for (const Value* it : CodedResultsOf(*node)) {
      elements += Leaves(*it, region) ? Elements(it) : 0;
    }
  }
  return elements;
}

double TimeModel::TimeOf(const Plan& plan) const {
  std::vector<const IntegerLayer*> in_integers;
  std::vector<const IntegerLayer*> in_floats;
  for (const IntegerLayer& layer : static_layers_) {
    (IsStatic(plan.FormOf(layer)) ? in_integers : in_floats).push_back(&layer);
  }
  const Region integers = RegionOf(in_integers);
  const Region floats = RegionOf(in_floats);
  double time = (BorderOf(integers) * kStaticBorder) + (BorderOf(floats) * kFloatBorder);
  for (const Node* node : model_->graph().NodesInOrder()) {
    auto weight = weights_.find(LayerId(node, 1));
    if (weight == weights_.end()) weight = weights_.find(LayerId(node, 0));
    const Value* output = node->optional_output(0);
    const bool is_fused = (node->is("Relu") || node->is("Clip")) &&
                          (integers.made.contains(output) || floats.made.contains(output));
    if (weight != weights_.end()) {
      const Layer& layer = *std::ranges::find(weight->second->layers, weight->first, &Layer::id);
      time += KernelTime(layer, plan.FormOf(layer));
    } else if (!is_fused) {
      time += OperatorTime(*node);
    }
    time += kNodeOverhead;
  }
  return time;
}

double TimeModel::TimeOf(const Layer& layer, const Form* form) const {
  double time = KernelTime(layer, form);
  const bool is_smoothed = form != nullptr && form->smooths;
  if (is_smoothed) {
    time += kNodeOverhead + (Elements(layer.node->optional_input(0)) * kPlainOperator);
  }
  if (layer.use != WeightUse::kFilters) return time;
  const Value* input = layer.node->optional_input(0);
  const Value* result = CodedResultOf(*layer.node);
  for (const auto& [value, is_linked] : {std::pair(input, all_static_.made.contains(input)),
                                         std::pair(result, !Leaves(*result, all_static_))}) {
    // A float layer among integer ones ends their region, as an integer one among floats begins
    // one.
    if (IsStatic(form) != is_linked) time += Elements(value) * kStaticBorder;
    if (!IsStatic(form)) time += Elements(value) * kFloatBorder;
  }
  return time;
}

double TimeModel::LeastTime() const {
  Plan plan;
  for (const IntegerLayer& layer : static_layers_) {
    if (TimeOf(layer, &layer.form) < TimeOf(layer, nullptr)) plan.forms[layer.id()] = layer.form;
  }
  return std::min(TimeOf(plan), TimeOf(Plan()));
}

}  // namespace onnxmill
