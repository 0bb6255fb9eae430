#include "passes/quantization/hidden_layers.h"

#include <absl/strings/match.h>

#include <algorithm>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "engine/analysis/analysis.h"
#include "engine/analysis/equation.h"
#include "engine/edit/builder.h"
#include "engine/operators/traits.h"
#include "engine/rewrite/decomposition.h"
#include "engine/tensor/mapped_payload.h"
#include "engine/tensor/permuted_payload.h"
#include "passes/quantization/layers.h"

namespace onnxmill {
namespace {

bool IsWorthQuantizing(const std::optional<Tensor>& tensor) {
  return tensor && tensor->is_big() && tensor->rank() >= 2 &&
         (tensor->type() == DataType::kFloat || tensor->type() == DataType::kFloat16);
}

bool ComesFromAWeight(const Value* value) {
  while (value != nullptr && value->producer() != nullptr &&
         (value->producer()->is("Transpose") || value->producer()->is("Identity") ||
          value->producer()->is("Cast"))) {
    value = value->producer()->optional_input(0);
  }
  return value != nullptr && IsWorthQuantizing(value->constant());
}

// One that can take another form without being stored twice. Behind a Cast, it is what is stored.
std::optional<Tensor> OwnWeight(const Value* value) {
  if (value == nullptr || value->uses().size() != 1 || value->is_output()) return std::nullopt;
  if (RestoredTensor(*value)) return OwnWeight(value->producer()->inputs().front());
  return IsWorthQuantizing(value->constant()) ? value->constant() : std::nullopt;
}

Value* Permuted(NodeBuilder& b, Value* value, const Ints& perm) {
  return std::ranges::is_sorted(perm) ? value : b.Op("Transpose", {value}, {{"perm", perm}});
}

Ints AxesOf(std::string_view labels, std::string_view among) {
  Ints axes;
  for (const char label : labels) axes.push_back(static_cast<int64_t>(among.find(label)));
  return axes;
}

// A sum over some axes of an activation and of a weight, each with a label for each axis.
struct Contraction {
  Value* input;
  std::string input_labels;
  Tensor weight;
  std::string weight_labels;
  std::string output;
};

// As a MatMul between Transposes and Reshapes. False unless the weight's axes are either summed
// over or its own.
absl::StatusOr<bool> Contract(NodeBuilder& b, const Contraction& it, Spill& spill) {
  const auto has = [](const std::string& labels, char label) {
    return std::ranges::count(labels, label);
  };
  std::string rows;
  std::string inner;
  std::string columns;
  int64_t depth = 1;
  for (int64_t axis = 0; const char label : it.input_labels) {
    const std::optional<int64_t> size = b.facts(it.input).size(axis++);
    const size_t place = it.weight_labels.find(label);
    const bool is_summed = place != std::string::npos;
    if (has(it.input_labels, label) > 1 || has(it.output, label) != (is_summed ? 0 : 1) ||
        (is_summed && size != it.weight.dims()[place])) {
      return false;
    }
    (is_summed ? inner : rows) += label;
    if (is_summed) depth *= *size;
  }
  Ints unfolded(rows.size(), 0);
  for (size_t axis = 0; const char label : it.weight_labels) {
    const int64_t size = it.weight.dims()[axis++];
    if (has(it.weight_labels, label) > 1 || has(inner, label) + has(it.output, label) != 1) {
      return false;
    }
    if (has(inner, label) > 0) continue;
    columns += label;
    unfolded.push_back(size);
  }
  if (inner.empty() || columns.empty()) return false;

  PayloadPtr values = it.weight.payload();
  if (const Ints order = AxesOf(inner + columns, it.weight_labels);
      !std::ranges::is_sorted(order)) {
    ABSL_ASSIGN_OR_RETURN(values, Permuter().Permute(values, RawSize(it.weight.type(), 1),
                                                     it.weight.dims(), order, spill));
  }
  const Ints dims = {depth, static_cast<int64_t>(*ElementCount(it.weight.dims())) / depth};
  Value* value = Permuted(b, it.input, AxesOf(rows + inner, it.input_labels));
  if (inner.size() > 1) {
    Ints folded(rows.size(), 0);
    folded.push_back(depth);
    value = b.Op("Reshape", {value, b.Constant("folded", folded)});
  }
  Value* matrix = b.Constant("matrix", Tensor(it.weight.type(), dims, values));
  const DataType type = b.facts(it.input).type.value_or(it.weight.type());
  if (type != it.weight.type()) matrix = b.Op("Cast", {matrix}, {{"to", type}});
  value = b.Op("MatMul", {value, matrix});
  if (columns.size() > 1) value = b.Op("Reshape", {value, b.Constant("unfolded", unfolded)});
  return b.Become("Identity", {Permuted(b, value, AxesOf(it.output, rows + columns))});
}

absl::StatusOr<bool> ExposeEinsum(NodeBuilder& b, Spill& spill) {
  const std::optional<Equation> equation = EquationOf(b.node(), b.analysis());
  if (!equation || equation->inputs.size() != 2) return false;
  const size_t side = OwnWeight(b.input(1)) ? 1 : 0;
  const std::optional<Tensor> weight = OwnWeight(b.input(side));
  if (!weight || !b.facts(b.input(1 - side)).type || ComesFromAWeight(b.input(1 - side))) {
    return false;
  }
  return Contract(b,
                  {b.input(1 - side), equation->inputs[1 - side], *weight, equation->inputs[side],
                   equation->output},
                  spill);
}

// A stack of matrices that all meet the same input is one wide matrix.
absl::StatusOr<bool> ExposeStack(NodeBuilder& b, const Tensor& stack, Spill& spill) {
  const Facts input = b.facts(b.input(0));
  if (input.rank() < 2 || !input.type) return false;
  const auto rank = static_cast<int64_t>(std::max<size_t>(*input.rank(), stack.rank()));
  Contraction it = {b.input(0), "", stack};
  Ints ones;
  for (int64_t axis = -rank; axis < -2; ++axis) {
    const char label = static_cast<char>('A' - axis);
    const bool is_in_input = -axis <= *input.rank();
    const bool is_in_stack = std::cmp_less_equal(-axis, stack.rank());
    const bool is_stacked = is_in_stack && (!is_in_input || stack.dims().end()[axis] != 1);
    if (is_stacked && is_in_input && input.size(axis) != 1) return false;
    if (is_stacked && is_in_input) ones.push_back(*input.rank() + axis);
    if (is_stacked || is_in_input) (is_stacked ? it.weight_labels : it.input_labels) += label;
    it.output += label;
  }
  Ints dims;
  for (const char label : it.weight_labels) dims.push_back(stack.dims().end()['A' - label]);
  dims.insert(dims.end(), stack.dims().end() - 2, stack.dims().end());
  if (input.size(-1) != dims.end()[-2]) return false;
  it.weight = Tensor(stack.type(), dims, stack.payload());
  if (!ones.empty()) it.input = b.OnAxes("Squeeze", it.input, ones);
  it.input_labels += "01";
  it.weight_labels += "12";
  it.output += "02";
  return Contract(b, it, spill);
}

//   MatMul(w, x)  ->  Transpose(MatMul(Transpose(x), Transpose(w)))
bool SwapSides(NodeBuilder& b) {
  const std::optional<int64_t> rank = b.facts(b.input(1)).rank();
  if (!rank || b.facts(b.input(0)).rank() != 2) return false;
  Ints perm(*rank);
  std::iota(perm.begin(), perm.end(), 0);
  if (*rank > 1) std::swap(perm[*rank - 2], perm[*rank - 1]);
  Value* product = b.Op("MatMul", {Permuted(b, b.input(1), perm), Permuted(b, b.input(0), {1, 0})});
  return b.Become("Identity", {Permuted(b, product, perm)});
}

// Takes the factor `attribute` into the constant at `index`, or else into a Mul of `otherwise`.
absl::Status TakeInFactor(NodeBuilder& b, const char* attribute, size_t index, size_t otherwise) {
  const float factor = b.node().Float(attribute, 1);
  b.node().RemoveAttribute(attribute);
  if (factor == 1 || b.input(index) == nullptr) return absl::OkStatus();
  const std::optional<Tensor> tensor = b.input(index)->constant();
  if (tensor && tensor->type() == DataType::kFloat &&
      (!tensor->is_big() || b.input(index)->uses().size() == 1)) {
    const uint64_t count = std::max<uint64_t>(*ElementCount(tensor->dims()), 1);
    const PayloadPtr scaled = ScaledPayload(tensor->payload(), {count, 1, count}, {factor});
    b.node().set_input(index, b.Constant("scaled", tensor->With(DataType::kFloat, scaled)));
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(Value * constant, b.Scalar(attribute, factor));
  b.node().set_input(otherwise, b.Op("Mul", {b.input(otherwise), constant}));
  return absl::OkStatus();
}

absl::StatusOr<bool> ExposeGemm(NodeBuilder& b) {
  Node& node = b.node();
  if (node.Int("transA", 0) != 0) node.set_input(0, Permuted(b, b.input(0), {1, 0}));
  node.RemoveAttribute("transA");
  ABSL_RETURN_IF_ERROR(TakeInFactor(b, "alpha", 1, 0));
  ABSL_RETURN_IF_ERROR(TakeInFactor(b, "beta", 2, 2));
  return true;
}

bool HasItsWeightOnTheLeft(const Node& node) {
  return (node.is("MatMul") || node.is("Gemm")) && ComesFromAWeight(node.optional_input(0)) &&
         !ComesFromAWeight(node.optional_input(1));
}

bool HidesALayer(const Node& node, Exposure exposure) {
  if (node.optional_input(0) == nullptr || node.optional_input(1) == nullptr ||
      node.optional_output(0) == nullptr ||
      std::ranges::none_of(node.inputs().first(2), ComesFromAWeight)) {
    return false;
  }
  if (!IsDefaultDomain(node.domain())) return Has(node, kAppliesWeights) && HasDecomposition(node);
  if (node.is("Einsum") || exposure == Exposure::kForStorage) return node.is("Einsum");
  if (HasItsWeightOnTheLeft(node)) return true;
  if (node.is("MatMul")) {
    return OwnWeight(node.inputs()[1]) && OwnWeight(node.inputs()[1])->rank() > 2;
  }
  return node.is("Gemm") &&
         (node.Int("transA", 0) != 0 || node.Float("alpha", 1) != 1 || node.Float("beta", 1) != 1);
}

absl::StatusOr<bool> ExposeLayer(NodeBuilder& b, Spill& spill) {
  const Node& node = b.node();
  if (node.is("Einsum")) return ExposeEinsum(b, spill);
  if (node.is("MatMul")) {
    if (HasItsWeightOnTheLeft(node)) return SwapSides(b);
    return ExposeStack(b, *OwnWeight(b.input(1)), spill);
  }
  if (node.is("Gemm") && !HasItsWeightOnTheLeft(node)) return ExposeGemm(b);
  const absl::Status status = Decompose(b);
  if (HasReason(status, Reason::kCannotConvert)) return false;
  ABSL_RETURN_IF_ERROR(status);
  return true;
}

}  // namespace

absl::Status ExposeLayers(Model& model, const KeptNodes& kept, Exposure exposure,
                          EditContext& context) {
  const auto is_plain = [&](const Node* it) {
    return it->is_removed() || kept.contains(it) || !HidesALayer(*it, exposure);
  };
  std::vector<Node*> nodes = model.graph().NodesInOrder();
  std::erase_if(nodes, is_plain);
  // Before it, nothing broadcasts as these rules take it to.
  if (nodes.empty() || model.opset() < 7) return absl::OkStatus();
  Analysis analysis = Analysis::OfModel(model, context.reader());
  std::erase_if(nodes, [&](const Node* it) {
    return IsDefaultDomain(it->domain()) && !analysis.IsSound(*it);
  });
  for (size_t i = 0; i < nodes.size(); ++i) {
    NodeBuilder b(analysis, *nodes[i]);
    std::vector<Value*> read(b.node().inputs().begin(), b.node().inputs().end());
    ABSL_ASSIGN_OR_RETURN(const bool is_exposed, ExposeLayer(b, context.spill()));
    for (const Node* added : b.added()) read.push_back(added->optional_output(0));
    b.Release(std::move(read));
    if (!is_exposed) continue;
    context.Count("layers_exposed");
    std::ranges::remove_copy_if(b.added(), std::back_inserter(nodes), is_plain);
  }
  return absl::OkStatus();
}

}  // namespace onnxmill
