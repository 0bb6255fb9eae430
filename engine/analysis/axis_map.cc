#include "engine/analysis/axis_map.h"

#include <algorithm>
#include <array>
#include <limits>
#include <string_view>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_split.h"
#include "engine/analysis/equation.h"
#include "engine/analysis/parameters.h"

namespace onnxmill {
namespace {

using Mapped = std::optional<AxisMap>;

constexpr int64_t kMixed = AxisMap::kMixed;
constexpr Operands kEveryOperand = {~0U};
constexpr Operands kLaterOperands = {~1U};
// Above any axis.
constexpr int64_t kRowLabel = 100;
constexpr int64_t kColumnLabel = 101;

// A node whose first input has a known rank.
struct MappedNode {
  std::optional<int64_t> RankOf(size_t input) const {
    return analysis.Of(node.optional_input(input)).rank();
  }
  std::optional<int64_t> Axis(int64_t otherwise) const {
    return AxisOf(node.Int("axis", otherwise), rank);
  }

  const Node& node;
  const Analysis& analysis;
  int64_t rank;
};

Ints Joined(std::initializer_list<std::span<const int64_t>> parts) {
  Ints labels;
  for (const std::span<const int64_t> part : parts) {
    labels.insert(labels.end(), part.begin(), part.end());
  }
  return labels;
}

// The first input and every output have the same axes.
AxisMap AlongAllBut(const MappedNode& it, std::span<const int64_t> axes) {
  Ints labels = AxesFrom(0, it.rank);
  for (const int64_t axis : axes) labels[axis] = kMixed;
  return {{labels}, std::vector(it.node.outputs().size(), labels)};
}

Mapped PointwiseAxes(const MappedNode& it) {
  int64_t rank = 0;
  for (size_t i = 0; i < it.node.inputs().size(); ++i) {
    if (it.node.inputs()[i] != nullptr && !it.RankOf(i)) return std::nullopt;
    rank = std::max(rank, it.RankOf(i).value_or(0));
  }
  AxisMap map = {{},
                 std::vector(it.node.outputs().size(), AxesFrom(0, rank)),
                 Has(it.node, kKeepsDims) ? kLaterOperands : kEveryOperand};
  for (size_t i = 0; i < it.node.inputs().size(); ++i) {
    const int64_t own = it.RankOf(i).value_or(0);
    map.inputs.push_back(AxesFrom(rank - own, rank));
  }
  return map;
}

// Pointwise, but for the axes from `first` on.
Mapped NormalizingAxes(const MappedNode& it, std::optional<int64_t> first) {
  Mapped map = first ? PointwiseAxes(it) : std::nullopt;
  if (!map) return map;
  for (auto* lists : {&map->inputs, &map->outputs}) {
    for (Ints& labels : *lists) {
      std::ranges::replace_if(labels, [&](int64_t label) { return label >= *first; }, kMixed);
    }
  }
  return map;
}

template <int64_t kDefault>
Mapped OnOneAxis(const MappedNode& it) {
  const std::optional<int64_t> axis = it.Axis(kDefault);
  return axis ? Mapped(AlongAllBut(it, {&*axis, 1})) : std::nullopt;
}

Mapped SoftmaxAxes(const MappedNode& it) {
  return it.node.graph().opset() >= 13 ? OnOneAxis<-1>(it) : NormalizingAxes(it, it.Axis(1));
}

Mapped AccumulatingAxes(const MappedNode& it) {
  const std::optional<Ints> given = it.analysis.Of(it.node.optional_input(1)).ints();
  const std::optional<int64_t> axis =
      given && given->size() == 1 ? AxisOf(given->front(), it.rank) : std::nullopt;
  return axis ? Mapped(AlongAllBut(it, {&*axis, 1})) : std::nullopt;
}

// All inputs have the axes of the output.
Mapped JoiningAxes(const MappedNode& it) {
  Mapped map = OnOneAxis<0>(it);
  if (map) map->inputs.resize(it.node.inputs().size(), Ints(map->inputs.front()));
  return map;
}

AxisMap Dropping(const MappedNode& it, const Ints& axes, bool keeps_dims) {
  AxisMap map = AlongAllBut(it, axes);
  for (Ints& labels : map.outputs) {
    if (!keeps_dims) std::erase(labels, kMixed);
  }
  return map;
}

Mapped ReducingAxes(const MappedNode& it) {
  std::optional<Ints> axes = AxesOf(it.node, 1, it.rank, it.analysis);
  if (!axes) return std::nullopt;
  if (axes->empty() && it.node.Int("noop_with_empty_axes", 0) == 0) axes = AxesFrom(0, it.rank);
  return Dropping(it, *axes, it.node.Int("keepdims", 1) != 0);
}

Mapped ArgAxes(const MappedNode& it) {
  const std::optional<int64_t> axis = it.Axis(0);
  return axis ? Mapped(Dropping(it, {*axis}, it.node.Int("keepdims", 1) != 0)) : std::nullopt;
}

Mapped SqueezeAxes(const MappedNode& it) {
  const std::optional<Ints> axes = AxesOf(it.node, 1, it.rank, it.analysis);
  return axes && !axes->empty() ? Mapped(Dropping(it, *axes, false)) : std::nullopt;
}

Mapped Inserting(const MappedNode& it, std::optional<Ints> axes) {
  if (!axes) return std::nullopt;
  AxisMap map = AlongAllBut(it, {});
  std::ranges::sort(*axes);
  for (const int64_t axis : *axes) map.outputs[0].insert(map.outputs[0].begin() + axis, kMixed);
  return map;
}

Mapped UnsqueezeAxes(const MappedNode& it) {
  const std::optional<Dims> list = ListOf(it.node, "axes", 1, it.analysis);
  return list ? Inserting(it, AxesOf(it.node, 1, it.rank + std::ssize(*list), it.analysis))
              : std::nullopt;
}

Mapped OneHotAxes(const MappedNode& it) {
  const std::optional<int64_t> axis = AxisOf(it.node.Int("axis", -1), it.rank + 1);
  return axis ? Inserting(it, Ints{*axis}) : std::nullopt;
}

Mapped TransposeAxes(const MappedNode& it) {
  const std::optional<Ints> perm = PermOf(it.node, it.analysis);
  return perm ? Mapped({{AxesFrom(0, it.rank)}, {*perm}}) : std::nullopt;
}

Mapped ExpandAxes(const MappedNode& it) {
  const std::optional<int64_t> rank = it.analysis.Of(it.node.output()).rank();
  return rank ? Mapped({{AxesFrom(*rank - it.rank, *rank)}, {AxesFrom(0, *rank)}, kEveryOperand})
              : std::nullopt;
}

AxisMap AlongThose(const MappedNode& it, absl::FunctionRef<bool(int64_t)> is_untouched) {
  Ints axes = AxesFrom(0, it.rank);
  std::erase_if(axes, is_untouched);
  return AlongAllBut(it, axes);
}

Mapped SliceAxes(const MappedNode& it) {
  if (const auto cuts = CutsOf(it.node, it.analysis)) {
    const Dims& dims = *it.analysis.Of(it.node.inputs()[0]).dims;
    return AlongThose(it, [&](int64_t axis) {
      const int64_t longest = dims[axis].number().value_or(std::numeric_limits<int32_t>::max());
      return std::ranges::all_of(*cuts, [&](const SliceAxis& cut) {
        return cut.axis != axis || (cut.start == 0 && cut.step == 1 &&
                                    (cut.end == dims[axis] || cut.end.number() >= longest));
      });
    });
  }
  const std::optional<Ints> axes = AxesOf(it.node, 3, it.rank, it.analysis);
  return axes && !axes->empty() ? Mapped(AlongAllBut(it, *axes)) : std::nullopt;
}

Mapped PadAxes(const MappedNode& it) {
  const std::optional<Dims> pads = PadsOf(it.node, it.analysis);
  if (!pads) return std::nullopt;
  return AlongThose(
      it, [&](int64_t axis) { return (*pads)[axis] == 0 && (*pads)[axis + it.rank] == 0; });
}

Mapped TileAxes(const MappedNode& it) {
  const std::optional<Dims>& repeats = it.analysis.Of(it.node.optional_input(1)).content;
  if (!repeats || std::ssize(*repeats) != it.rank) return std::nullopt;
  return AlongThose(it, [&](int64_t axis) { return (*repeats)[axis] == 1; });
}

Mapped ResizeAxes(const MappedNode& it) {
  const Node& node = it.node;
  const std::optional<Ints> axes = node.attribute("axes") != nullptr
                                       ? AxesOf(node, node.inputs().size(), it.rank, it.analysis)
                                       : AxesFrom(0, it.rank);
  if (!axes) return std::nullopt;
  const bool is_plain = node.String("keep_aspect_ratio_policy", "stretch") == "stretch" &&
                        node.String("coordinate_transformation_mode", "") != "tf_crop_and_resize";
  // Exporters put constant scales for the batch and the channels before those that they compute.
  const Value* list = node.optional_input(node.inputs().size() > 2 ? 2 : 1);
  if (list != nullptr && list->producer() != nullptr && list->producer()->is("Concat")) {
    list = list->producer()->optional_input(0);
  }
  Floats scales = it.analysis.reader().FloatsOf(list).value_or(Floats());
  if (const Attribute* given = node.attribute("scales")) {
    scales.assign(given->proto.floats().begin(), given->proto.floats().end());
  }
  const Dims sizes = it.analysis.Of(node.optional_input(3)).content.value_or(Dims());
  const Dims& dims = *it.analysis.Of(node.inputs()[0]).dims;
  return AlongThose(it, [&](int64_t axis) {
    const size_t place = std::ranges::find(*axes, axis) - axes->begin();
    if (place == axes->size()) return true;
    return is_plain && (place < sizes.size() ? sizes[place] == dims[axis]
                                             : place < scales.size() && scales[place] == 1);
  });
}

Mapped QuantizingAxes(const MappedNode& it) {
  const std::optional<Ints> scales = it.analysis.Of(it.node.optional_input(1)).fixed_dims();
  if (scales && ElementCount(*scales) == 1) return AlongAllBut(it, {});
  return scales && scales->size() == 1 ? OnOneAxis<1>(it) : std::nullopt;
}

Mapped GatherAxes(const MappedNode& it) {
  Mapped map = OnOneAxis<0>(it);
  if (!map || !it.RankOf(1)) return std::nullopt;
  const std::span<const int64_t> table = map->inputs[0];
  const Ints indices = AxesFrom(kRowLabel, kRowLabel + *it.RankOf(1));
  map->outputs = {Joined({table.first(*it.Axis(0)), indices, table.subspan(*it.Axis(0) + 1)})};
  map->inputs.push_back(indices);
  return map;
}

// On an axis where the indices are shorter than the data, they reach only the first part of it.
Mapped ElementAxes(const MappedNode& it) {
  const std::optional<int64_t> along = it.Axis(0);
  if (!along || it.RankOf(1) != it.rank) return std::nullopt;
  const Dims& data = *it.analysis.Of(it.node.inputs()[0]).dims;
  const Dims& indices = *it.analysis.Of(it.node.inputs()[1]).dims;
  AxisMap map =
      AlongThose(it, [&](int64_t axis) { return axis != along && data[axis] == indices[axis]; });
  if (it.node.is("GatherElements")) map.outputs[0][*along] = *along;
  map.inputs.resize(it.node.inputs().size(), map.outputs[0]);
  return map;
}

Mapped GatherNdAxes(const MappedNode& it) {
  const int64_t shared = it.node.Int("batch_dims", 0);
  const std::optional<int64_t> depth = it.analysis.Of(it.node.optional_input(1)).size(-1);
  if (!depth || shared < 0 || shared >= it.RankOf(1) || *depth > it.rank - shared) {
    return std::nullopt;
  }
  const Ints places =
      Joined({AxesFrom(0, shared), AxesFrom(kRowLabel, kRowLabel + *it.RankOf(1) - 1 - shared)});
  AxisMap map = AlongAllBut(it, AxesFrom(shared, shared + *depth));
  map.outputs = {Joined({places, AxesFrom(shared + *depth, it.rank)})};
  map.inputs.push_back(places);
  return map;
}

// Gemm's bias is input 2.
template <size_t kRight>
Mapped ProductAxes(const MappedNode& it) {
  const Node& node = it.node;
  const int64_t right_rank = Has(node, kRestoresWeight) ? 2 : it.RankOf(kRight).value_or(0);
  if (it.rank == 0 || right_rank == 0 || node.Int("transBatchA", 0) != 0 ||
      node.Int("transBatchB", 0) != 0) {
    return std::nullopt;
  }
  const int64_t stack = std::max<int64_t>({it.rank - 2, right_rank - 2, 0});
  const auto operand = [&](int64_t rank, int64_t label, bool is_last) {
    if (rank == 1) return Ints{kMixed};
    return Joined(
        {AxesFrom(stack + 2 - rank, stack), is_last ? Ints{kMixed, label} : Ints{label, kMixed}});
  };
  AxisMap map = {std::vector<Ints>(kRight + 2), {AxesFrom(0, stack)}, kEveryOperand};
  map.inputs[0] = operand(it.rank, kRowLabel, node.Int("transA", 0) != 0);
  if (!Has(node, kRestoresWeight)) {
    map.inputs[kRight] = operand(right_rank, kColumnLabel, node.Int("transB", 0) == 0);
  }
  if (it.rank > 1) map.outputs[0].push_back(kRowLabel);
  if (right_rank > 1) map.outputs[0].push_back(kColumnLabel);
  if (node.op_type().ends_with("Gemm") && it.RankOf(2) > 0) {
    map.inputs[2] = it.RankOf(2) == 1 ? Ints{kColumnLabel} : Ints{kRowLabel, kColumnLabel};
    map.broadcast = {1 << 2};
  }
  return map;
}

Mapped EinsumAxes(const MappedNode& it) {
  const std::optional<Equation> equation = EquationOf(it.node, it.analysis);
  if (!equation) return std::nullopt;
  const auto labels_of = [&](const std::string& term) {
    Ints labels;
    for (const char label : term) {
      const auto repeats = [&](const std::string& in) { return std::ranges::count(in, label) > 1; };
      const bool is_kept = std::ranges::count(equation->output, label) == 1 &&
                           std::ranges::none_of(equation->inputs, repeats);
      labels.push_back(is_kept ? label : kMixed);
    }
    return labels;
  };
  AxisMap map = {{}, {labels_of(equation->output)}, kEveryOperand};
  for (const std::string& term : equation->inputs) map.inputs.push_back(labels_of(term));
  return map;
}

Mapped RecurrentAxes(const MappedNode& it) {
  const bool is_batch_first = it.node.Int("layout", 0) != 0;
  const Ints state = is_batch_first ? Ints{0} : Ints{kMixed, 0};
  return AxisMap{{state, {}, {}, {}, {0}, state, state},
                 {is_batch_first ? state : Ints{kMixed, kMixed, 0}, state, state}};
}

// The batch comes first in these inputs, and in the first `kOutputs` outputs.
template <size_t kOutputs, size_t... kInputs>
Mapped BatchFirst(const MappedNode& it) {
  if (it.rank < 2 || it.node.Int("training_mode", 0) != 0) return std::nullopt;
  AxisMap map = {std::vector<Ints>(std::max({kInputs...}) + 1), std::vector(kOutputs, Ints{0})};
  ((map.inputs[kInputs] = {0}), ...);
  return map;
}

Mapped AttentionAxes(const MappedNode& it) {
  if (!IsDefaultDomain(it.node.domain())) {
    return it.RankOf(3) == 1 || it.node.optional_input(4) != nullptr ? std::nullopt
                                                                     : BatchFirst<1, 0, 3, 5>(it);
  }
  Mapped map = BatchFirst<4, 0, 1, 2, 4, 5, 6>(it);
  if (map && it.RankOf(3) == 4) map->inputs[3] = {0};
  if (map) map->broadcast = {1 << 3};
  return map;
}

Mapped RotaryAxes(const MappedNode& it) {
  if (!IsDefaultDomain(it.node.domain())) {
    if (it.node.Int("is_packed_batching", 0) != 0 || !it.RankOf(1)) return std::nullopt;
    return it.RankOf(1) == 2 ? BatchFirst<1, 0, 1>(it) : BatchFirst<1, 0>(it);
  }
  return it.node.optional_input(3) != nullptr ? BatchFirst<1, 0, 3>(it)
                                              : BatchFirst<1, 0, 1, 2>(it);
}

struct AxisRow {
  std::string_view op_types;
  Mapped (*rule)(const MappedNode&);
};

constexpr auto kAxisRows = std::to_array<AxisRow>({
    {"Bernoulli BiasAdd BiasGelu Clip Dropout FastGelu PRelu QLinearAdd QLinearLeakyRelu "
     "QLinearMul QLinearSigmoid RandomNormalLike RandomUniformLike",
     PointwiseAxes},
    {"CastLike", [](const MappedNode& it) { return Mapped(AlongAllBut(it, {})); }},
    {"DequantizeLinear QuantizeLinear", QuantizingAxes},
    {"Hardmax LogSoftmax Softmax", SoftmaxAxes},
    {"LayerNormalization RMSNormalization SimplifiedLayerNormalization SkipLayerNormalization "
     "SkipSimplifiedLayerNormalization",
     [](const MappedNode& it) { return NormalizingAxes(it, it.Axis(-1)); }},
    {"LpNormalization TopK", OnOneAxis<-1>},
    {"Split", OnOneAxis<0>},
    {"CumProd CumSum", AccumulatingAxes},
    {"Trilu", [](const MappedNode& it) { return NormalizingAxes(it, it.rank - 2); }},
    {"Concat", JoiningAxes},
    {"ArgMax ArgMin", ArgAxes},
    {"Expand", ExpandAxes},
    {"OneHot", OneHotAxes},
    {"Pad", PadAxes},
    {"Resize Upsample", ResizeAxes},
    {"Slice", SliceAxes},
    {"Squeeze", SqueezeAxes},
    {"Tile", TileAxes},
    {"Transpose", TransposeAxes},
    {"Unsqueeze", UnsqueezeAxes},
    {"Gather GatherBlockQuantized", GatherAxes},
    {"GatherElements Scatter ScatterElements", ElementAxes},
    {"GatherND", GatherNdAxes},
    {"FusedGemm FusedMatMul Gemm MatMul MatMulInteger MatMulNBits", ProductAxes<1>},
    {"QLinearMatMul", ProductAxes<3>},
    {"Einsum", EinsumAxes},
    {"GRU LSTM RNN", RecurrentAxes},
    {"Attention", AttentionAxes},
    {"RotaryEmbedding", RotaryAxes},
    {"AveragePool BatchNormalization Col2Im Conv ConvInteger ConvTranspose DepthToSpace "
     "GlobalAveragePool GlobalLpPool GlobalMaxPool GroupNorm GroupNormalization ImageScaler "
     "InstanceNormalization LRN LpPool MaxPool QLinearAveragePool QLinearConv "
     "QLinearGlobalAveragePool STFT SpaceToDepth",
     BatchFirst<1, 0>},
    {"Binarizer Imputer LinearClassifier LinearRegressor Normalizer SVMClassifier SVMRegressor "
     "Scaler TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor",
     BatchFirst<2, 0>},
    {"DeformConv", BatchFirst<1, 0, 2, 4>},
    {"EmbedLayerNormalization", BatchFirst<3, 0, 1, 7, 8>},
    {"FusedConv", BatchFirst<1, 0, 3>},
    {"GridSample", BatchFirst<1, 0, 1>},
});

absl::flat_hash_map<std::string_view, const AxisRow*> IndexAxisRows() {
  absl::flat_hash_map<std::string_view, const AxisRow*> index;
  for (const AxisRow& row : kAxisRows) {
    for (const std::string_view op_type : absl::StrSplit(row.op_types, ' ')) index[op_type] = &row;
  }
  return index;
}

}  // namespace

std::optional<AxisMap> AxisMapOf(const Node& node, const Analysis& analysis) {
  static const absl::NoDestructor kIndex(IndexAxisRows());
  const std::optional<int64_t> rank = analysis.Of(node.optional_input(0)).rank();
  if (!rank || node.outputs().empty() || analysis.SignatureOf(node) == nullptr) return std::nullopt;
  const MappedNode it = {node, analysis, *rank};
  if (const auto row = kIndex->find(node.op_type()); row != kIndex->end()) {
    return row->second->rule(it);
  }
  if (Has(node, kReduces)) return ReducingAxes(it);
  return Has(node, kElementwise) ? PointwiseAxes(it) : std::nullopt;
}

}  // namespace onnxmill
