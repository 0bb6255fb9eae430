#include "passes/targets/mpsx_support.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>

#include "absl/strings/match.h"
#include "base/text.h"

namespace onnxmill {
namespace {

// Judges one node. The runtime looks at the operator's name alone, not at its domain or version.
class Review {
 public:
  Review(const Node& node, const Analysis& analysis, std::vector<std::string>& problems)
      : node(node), analysis(analysis), problems_(problems) {}

  void Rejects(bool condition, std::string_view what) { Add(condition, "rejects ", what); }
  void Misreads(bool condition, std::string_view what) { Add(condition, "misreads ", what); }

  bool Has(std::string_view attribute) const { return node.attribute(attribute) != nullptr; }
  const Value* input(size_t index) const { return node.optional_input(index); }
  const Facts& facts(size_t index) const { return analysis.Of(input(index)); }
  // Every initializer is a constant there. What comes out of a Cast is not.
  bool IsConstant(size_t index) const {
    return input(index) != nullptr && (input(index)->initializer() || input(index)->is_constant());
  }
  bool IsComputed(size_t index) const { return input(index) != nullptr && !IsConstant(index); }
  bool IsNot4D() const { return facts(0).rank().value_or(4) != 4; }
  bool Differs(std::string_view attribute, int64_t usual) const {
    return std::ranges::any_of(node.Ints(attribute), [&](int64_t value) { return value != usual; });
  }

  const Node& node;
  const Analysis& analysis;

 private:
  void Add(bool condition, std::string_view verb, std::string_view what) {
    if (condition) {
      problems_.push_back(absl::StrCat("MPSX ", verb, node.Describe(), ": ", what, "."));
    }
  }

  std::vector<std::string>& problems_;
};

bool IsStorable(DataType type) {
  using enum DataType;
  static constexpr std::array kTypes = {kFloat, kFloat16, kInt8,   kInt16,  kInt32,
                                        kInt64, kUint8,   kUint16, kUint32, kUint64};
  return std::ranges::count(kTypes, type) > 0;
}

bool IsFloatForMpsx(std::optional<DataType> type) {
  return type == DataType::kFloat || type == DataType::kFloat16 || type == DataType::kDouble;
}

void Convolution(Review& it) {
  it.Rejects(it.node.String("auto_pad", "NOTSET") != "NOTSET", "it has auto_pad");
  it.Rejects(it.IsNot4D() || it.facts(1).rank().value_or(4) != 4, "it is not 2-D");
}

void Conv(Review& it) {
  Convolution(it);
  const int64_t group = it.node.Int("group", 1);
  const std::optional<int64_t> inputs_per_group = it.facts(1).size(1);
  const bool is_taken_for_depthwise = IsDepthwiseForMpsx(it.node) || inputs_per_group == group;
  it.Misreads(group != 1 && is_taken_for_depthwise && inputs_per_group != 1,
              "it takes this grouped convolution for a depthwise one");
  const std::string_view activation = it.node.String("activation", "Relu");
  it.Rejects(activation != "Relu" && !activation.empty(), "its activation is not Relu");
}

void ConvTranspose(Review& it) {
  Convolution(it);
  it.Misreads(it.Has("output_shape"), "it ignores output_shape");
}

void Pool(Review& it) {
  it.Rejects(it.node.Ints("kernel_shape").size() != 2, "it is not 2-D");
  it.Misreads(it.node.Int("ceil_mode", 0) != 0, "it ignores ceil_mode");
  it.Misreads(it.node.String("auto_pad", "").starts_with("SAME"), "it ignores auto_pad");
  it.Misreads(it.Differs("dilations", 1), "it ignores dilations");
  it.Misreads(it.node.Int("count_include_pad", 0) != 0 && it.Differs("pads", 0),
              "it ignores count_include_pad");
}

void Pad(Review& it) {
  const size_t pads =
      it.analysis.reader().IntsOf(it.input(1)).value_or(it.node.Ints("pads")).size();
  it.Rejects(it.IsComputed(1), "its pads are not constant");
  it.Rejects(!it.IsComputed(1) && (pads > 0 ? pads != 8 : it.IsNot4D()), "it is not 4-D");
  const std::string_view mode = it.node.String("mode", "constant");
  it.Misreads(mode != "constant" && mode != "reflect",
              "it pads with a constant in every mode but reflect");
  it.Misreads(it.IsComputed(2), "it pads with 0 unless the value is constant");
  it.Misreads(it.input(3) != nullptr, "it ignores axes");
}

void Resize(Review& it) {
  it.Rejects(it.IsNot4D(), "it is not 4-D");
  const bool is_old = it.node.op_type() == "Upsample" || it.node.graph().opset() < 11;
  const size_t scales_index = is_old ? 1 : 2;
  if (it.input(3) != nullptr) {
    return it.Misreads(true, "it takes sizes for scales, or does nothing");
  }
  it.Misreads(it.IsComputed(scales_index), "it does nothing unless the scales are constant");
  it.Misreads(it.Has("axes"), "it ignores axes");

  const Floats scales = it.analysis.reader().FloatsOf(it.input(scales_index)).value_or(Floats());
  bool is_whole = true;
  for (int axis = 0; scales.size() == 4 && axis < 4; ++axis) {
    const float size = scales[axis] * static_cast<float>(it.facts(0).size(axis).value_or(1));
    it.Misreads(axis < 2 && scales[axis] != 1, "it scales only height and width");
    it.Misreads(axis >= 2 && it.facts(0).size(axis) && std::round(size) != std::floor(size),
                "it rounds the new size to nearest, not down");
    is_whole &= scales[axis] == std::floor(scales[axis]);
  }
  // It samples at pixel centres. For nearest neighbours and whole factors, asymmetric is the same.
  const std::string_view mode = it.node.String("mode", "nearest");
  const std::string_view coordinates =
      it.node.String("coordinate_transformation_mode", is_old ? "asymmetric" : "half_pixel");
  const bool is_plain_nearest = mode == "nearest" && is_whole && coordinates == "asymmetric" &&
                                (is_old || it.node.String("nearest_mode", "") == "floor");
  it.Misreads(mode == "cubic", "it takes cubic for nearest");
  it.Misreads(
      coordinates != "half_pixel" && coordinates != "pytorch_half_pixel" && !is_plain_nearest,
      "it ignores the coordinate mode, and samples at pixel centres");
  it.Misreads(it.node.Int("antialias", 0) != 0, "it ignores antialias");
}

void Slice(Review& it) {
  it.Rejects(!it.IsConstant(1) || !it.IsConstant(2), "its starts and ends are not constant inputs");
  it.Misreads(it.IsComputed(3) || it.IsComputed(4),
              "it ignores axes and steps that are not constant");
  const Ints axes = it.analysis.reader().IntsOf(it.input(3)).value_or(Ints());
  it.Misreads(std::ranges::any_of(axes, [](int64_t axis) { return axis < 0; }),
              "it ignores negative axes");
}

void NeedsAxes(Review& it) {
  it.Rejects(!it.Has("axes") && !it.IsConstant(1), "it has no constant axes");
}

void NeedsConstant(Review& it) {
  it.Rejects(!it.IsConstant(1), "its second input is not constant");
}

void Needs4D(Review& it) { it.Rejects(it.IsNot4D(), "it is not 4-D"); }

void Softmax(Review& it) {
  const int64_t axis = it.node.Int("axis", 1);
  const bool is_last = axis == -1 || it.facts(0).rank().value_or(axis + 1) == axis + 1;
  it.Misreads(it.node.graph().opset() < 13 && !is_last, "it works on one axis, as from opset 13");
}

void Gather(Review& it) {
  const Dims dims = it.analysis.Of(it.node.optional_output(0)).dims.value_or(Dims());
  it.Misreads(std::ranges::count(dims, Dim(1)) > 0, "it drops the result's dimensions of size 1");
}

void Cast(Review& it) {
  const std::optional<DataType> to = ToDataType(it.node.Int("to", 0));
  it.Misreads(IsFloatForMpsx(it.facts(0).type) && !IsFloatForMpsx(to),
              "it passes values through, so they are not truncated");
}

void Div(Review& it) {
  const std::optional<DataType> type = it.facts(0).type;
  it.Misreads(type && !IsFloatForMpsx(type), "it divides integers as floats");
}

void Constant(Review& it) {
  const Value* output = it.node.optional_output(0);
  const std::optional<Tensor> tensor = output != nullptr ? output->constant() : std::nullopt;
  it.Rejects(!tensor || !IsStorable(tensor->type()),
             "it is not a dense tensor of floats or integers");
}

struct Support {
  std::string_view op_types;  // Each with a space before and after.
  void (*review)(Review&);
};

constexpr auto kSupported = std::to_array<Support>({
    {" Add BatchNormalization Concat Elu Exp Flatten Floor GatherElements Gemm Greater HardSigmoid "
     "InstanceNormalization Less Log MatMul Mul Neg Pow PRelu Relu Sigmoid Sqrt Sub Tanh Where ",
     [](Review&) {}},
    {" AveragePool MaxPool ", Pool},
    {" Cast ", Cast},
    {" Clip ",
     [](Review& it) {
       it.Rejects(it.input(1) == nullptr || it.input(2) == nullptr,
                  "it needs both bounds as inputs");
     }},
    {" Constant ", Constant},
    {" Conv FusedConv ", Conv},
    {" ConvTranspose ", ConvTranspose},
    {" DepthToSpace GlobalAveragePool ", Needs4D},
    {" Div ", Div},
    {" Dropout ",
     [](Review& it) {
       it.Rejects(it.input(1) == nullptr, "it has no ratio input");
       it.Misreads(
           it.input(1) != nullptr && it.analysis.reader().FloatsOf(it.input(1)) != Floats{0},
           "it drops values as in training");
     }},
    {" Expand Tile custom_group_norm ", NeedsConstant},
    {" Gather ", Gather},
    {" LeakyRelu ", [](Review& it) { it.Rejects(!it.Has("alpha"), "it has no alpha"); }},
    {" Pad ", Pad},
    {" ReduceL2 ",
     [](Review& it) {
       NeedsAxes(it);
       it.Misreads(true, "it does not square its input");
     }},
    {" ReduceMean ReduceSum Unsqueeze ", NeedsAxes},
    {" Reshape ",
     [](Review& it) {
       const Ints shape = it.analysis.reader().IntsOf(it.input(1)).value_or(Ints());
       it.Misreads(it.node.Int("allowzero", 0) != 0 && std::ranges::count(shape, 0) > 0,
                   "it ignores allowzero");
     }},
    {" Resize Upsample ", Resize},
    {" Shape ",
     [](Review& it) { it.Rejects(!it.node.attributes().empty(), "it has start or end"); }},
    {" Slice ", Slice},
    {" Softmax ", Softmax},
    {" Split ",
     [](Review& it) {
       it.Rejects(!it.Has("split"), "it has no split attribute, which opset 13 made an input");
     }},
    {" Squeeze ",
     [](Review& it) { it.Misreads(it.IsComputed(1), "it ignores axes that are not constant"); }},
    {" Transpose ", [](Review& it) { it.Rejects(!it.Has("perm"), "it has no perm"); }},
});

void ReviewNode(Review& it) {
  const std::string word = absl::StrCat(" ", it.node.op_type(), " ");
  const auto* support = std::ranges::find_if(
      kSupported, [&](const Support& row) { return absl::StrContains(row.op_types, word); });
  if (it.node.graph().model().callee(it.node) != nullptr) {
    return it.Rejects(true, "it calls a function; put inline_functions first");
  }
  if (support == kSupported.end()) return it.Rejects(true, "it does not have this operator");
  support->review(it);
  const auto others = it.node.outputs().subspan(std::min<size_t>(1, it.node.outputs().size()));
  it.Misreads(
      it.node.op_type() != "Split" &&
          std::ranges::any_of(
              others, [](const Value* output) { return output != nullptr && output->is_used(); }),
      "it gives every output the value of the first");
}

}  // namespace

bool IsDepthwiseForMpsx(const Node& conv) {
  const Value* weight = conv.optional_input(1);
  if (!conv.is("Conv") || weight == nullptr) return false;
  const std::optional<Tensor>& tensor = weight->initializer();
  const int64_t group = conv.Int("group", 1);
  return group != 1 && tensor && tensor->rank() == 4 && tensor->dims()[0] == group &&
         InfoOf(tensor->type()).bits >= 8;
}

bool SuitsMpsx(const Node& node, const Analysis& analysis) {
  std::vector<std::string> problems;
  Review review(node, analysis, problems);
  ReviewNode(review);
  return problems.empty();
}

std::vector<std::string> FindMpsxProblems(const Model& model, const Analysis& analysis) {
  std::vector<std::string> problems;
  const Graph& graph = model.graph();
  for (const Value* input : graph.inputs()) {
    const std::optional<DataType> type = analysis.Of(input).type;
    if (input->is_initializer() || (type && IsStorable(*type))) continue;
    problems.push_back(absl::StrCat("MPSX rejects the input ", Quote(input->name()),
                                    ": it is not a tensor of floats or integers."));
  }
  for (const Value* value : graph.initializers()) {
    const std::optional<Tensor>& tensor = value->initializer();
    if (tensor && IsStorable(tensor->type())) continue;
    problems.push_back(absl::StrCat("MPSX rejects the initializer ", Quote(value->name()),
                                    ": it is ", tensor ? InfoOf(tensor->type()).name : "sparse",
                                    "."));
  }
  for (const Node& node : graph.node_list()) {
    Review review(node, analysis, problems);
    ReviewNode(review);
  }
  return problems;
}

}  // namespace onnxmill
