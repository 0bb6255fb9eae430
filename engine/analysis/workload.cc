#include "engine/analysis/workload.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/numeric/int128.h"
#include "absl/strings/str_split.h"
#include "engine/analysis/equation.h"
#include "engine/operators/operands.h"
#include "engine/operators/traits.h"

namespace onnxmill {
namespace {

// Empty if it is not known.
using Tally = std::optional<uint64_t>;

uint64_t Saturated(absl::uint128 number) {
  return static_cast<uint64_t>(std::min<absl::uint128>(number, UINT64_MAX));
}

Tally Times(Tally a, Tally b) {
  return a && b ? Tally(Saturated(absl::uint128(*a) * *b)) : Tally();
}
Tally Plus(Tally a, Tally b) { return a && b ? Tally(Saturated(absl::uint128(*a) + *b)) : Tally(); }

// The product of the sizes, from an axis on.
Tally Volume(const std::optional<Ints>& dims, size_t from = 0) {
  if (!dims) return std::nullopt;
  Tally volume = 1;
  for (size_t axis = from; axis < dims->size(); ++axis) volume = Times(volume, (*dims)[axis]);
  return volume;
}

struct CountedLayer {
  const Facts& in(size_t index) const { return analysis.Of(node.optional_input(index)); }
  Tally InputVolume(size_t index, size_t from = 0) const {
    return Volume(in(index).fixed_dims(), from);
  }
  Tally OutputVolume() const { return Volume(analysis.Of(node.optional_output(0)).fixed_dims()); }

  const Node& node;
  const Analysis& analysis;
};

Tally MatrixProductCost(const CountedLayer& layer) {
  return Times(layer.OutputVolume(), layer.in(0).size(layer.node.Int("transA", 0) != 0 ? -2 : -1));
}

template <size_t kFilters>
Tally ConvolutionCost(const CountedLayer& layer) {
  return Times(layer.OutputVolume(), layer.InputVolume(kFilters, 1));
}

Tally TransposedConvolutionCost(const CountedLayer& layer) {
  return Times(layer.InputVolume(0), layer.InputVolume(1, 1));
}

// Each step of each sequence goes through both matrices.
Tally RecurrenceCost(const CountedLayer& layer) {
  return Times(Times(layer.in(0).size(0), layer.in(0).size(1)),
               Plus(layer.InputVolume(1), layer.InputVolume(2)));
}

// One for each combination of its indices.
Tally EinsumCost(const CountedLayer& layer) {
  if (layer.node.inputs().size() < 2) return 0;
  const std::optional<Equation> equation = EquationOf(layer.node, layer.analysis);
  if (!equation) return std::nullopt;
  std::map<char, int64_t> sizes;
  for (size_t i = 0; const std::string& labels : equation->inputs) {
    const std::optional<Ints> dims = layer.in(i++).fixed_dims();
    if (!dims) return std::nullopt;
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      sizes[labels[axis]] = std::max(sizes[labels[axis]], (*dims)[axis]);
    }
  }
  Tally volume = 1;
  for (const auto& [letter, size] : sizes) volume = Times(volume, size);
  return layer.node.inputs().size() == 2 ? volume : std::nullopt;
}

// Each value of the queries and of the result meets each key once.
Tally AttentionCost(const CountedLayer& layer) {
  const bool is_multi_head = layer.node.op_type() == "MultiHeadAttention";
  if (!is_multi_head && !IsDefaultDomain(layer.node.domain())) return std::nullopt;
  const size_t past = is_multi_head ? 6 : 4;
  Tally keys = layer.in(1).size(-2);
  if (layer.node.optional_input(past) != nullptr) keys = Plus(keys, layer.in(past).size(-2));
  return Times(Plus(layer.InputVolume(0), layer.OutputVolume()), keys);
}

struct CostRow {
  std::string_view op_types;
  Tally (*cost)(const CountedLayer&);
};

constexpr auto kCosts = std::to_array<CostRow>({
    {"DynamicQuantizeMatMul FusedGemm FusedMatMul Gemm MatMul MatMulInteger MatMulIntegerToFloat "
     "MatMulNBits QGemm QLinearMatMul",
     MatrixProductCost},
    {"Conv ConvInteger DeformConv FusedConv", ConvolutionCost<1>},
    {"QLinearConv", ConvolutionCost<3>},
    {"ConvTranspose", TransposedConvolutionCost},
    {"DynamicQuantizeLSTM GRU LSTM RNN", RecurrenceCost},
    {"Einsum", EinsumCost},
    {"Attention MultiHeadAttention", AttentionCost},
});

bool MultipliesMatrices(const Node& node) { return Has(node, kAppliesWeights | kIsIntegerLayer); }

uint64_t LayersIn(Graph& graph) {
  return std::ranges::count_if(graph.NodesInOrder(),
                               [](const Node* node) { return MultipliesMatrices(*node); });
}

Workload WorkloadOf(const Graph& graph, const Analysis& analysis) {
  Workload total;
  for (const Node& node : graph.node_list()) {
    Tally cost = MultipliesMatrices(node) ? MultiplyAddsOf(node, analysis) : 0;
    for (Graph* inner : node.subgraphs()) {
      const Workload branch =
          node.is("If") ? WorkloadOf(*inner, analysis) : Workload{0, LayersIn(*inner)};
      cost = std::max(cost.value_or(0), branch.multiply_adds);
      total.uncounted_layers += branch.uncounted_layers;
    }
    if (!cost) ++total.uncounted_layers;
    total.multiply_adds = Saturated(absl::uint128(total.multiply_adds) + cost.value_or(0));
  }
  return total;
}

uint64_t ParametersIn(const Value& value, const Tensor& tensor) {
  const DataType type = tensor.type();
  if (type == DataType::kInt64 || type == DataType::kBool || type == DataType::kString ||
      std::ranges::all_of(value.uses(), IsSteeringOperand)) {
    return 0;
  }
  const uint64_t elements = Volume(Ints(tensor.dims().begin(), tensor.dims().end())).value_or(0);
  for (const auto& [reader, index] : value.uses()) {
    if (reader->op_type() == "MatMulNBits" && index == 1) {  // Several share a byte.
      return Times(reader->Int("K", 0), reader->Int("N", 0)).value_or(0);
    }
  }
  // A scalar is a constant of a formula.
  return tensor.rank() > 0 ? elements : 0;
}

}  // namespace

std::optional<uint64_t> MultiplyAddsOf(const Node& node, const Analysis& analysis) {
  for (const CostRow& row : kCosts) {
    for (const std::string_view op_type : absl::StrSplit(row.op_types, ' ')) {
      if (op_type == node.op_type()) return row.cost({node, analysis});
    }
  }
  return std::nullopt;
}

uint64_t CountParameters(const Model& model) {
  absl::uint128 count = 0;
  for (const Graph* graph : model.AllGraphs()) {
    for (const Value* value : graph->values()) {
      if (const std::optional<Tensor> tensor = value->stored()) {
        count += ParametersIn(*value, *tensor);
      }
    }
  }
  return Saturated(count);
}

Workload MeasureWorkload(const Model& model, const Analysis& analysis) {
  Workload total = WorkloadOf(model.graph(), analysis);
  for (const auto& function : model.functions()) {
    total.uncounted_layers += LayersIn(*function->body);
  }
  return total;
}

}  // namespace onnxmill
