// Gemm, and the layers that ONNX Runtime has fused with what follows them.

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "base/text.h"
#include "engine/onnx/schemas.h"
#include "engine/rewrite/decomposition_rules.h"

namespace onnxmill {
namespace {

absl::StatusOr<Value*> Scaled(NodeBuilder& b, Value* value, const char* attribute) {
  const float factor = b.node().Float(attribute, 1);
  if (factor == 1) return value;
  ABSL_ASSIGN_OR_RETURN(Value * constant, b.Scalar(attribute, factor));
  return b.Op("Mul", {value, constant});
}

// The operand `index` of a product, as the attributes transA and transBatchA, or those for B, turn
// it.
absl::StatusOr<Value*> Operand(NodeBuilder& b, size_t index, std::optional<int64_t> rank) {
  const char* side = index == 0 ? "A" : "B";
  const bool turns = b.node().Int(absl::StrCat("trans", side), 0) != 0;
  const bool turns_batch = b.node().Int(absl::StrCat("transBatch", side), 0) != 0;
  if (!turns && !turns_batch) return b.input(index);
  if (!rank) return NoRule("the rank of its input is not known");
  if (*rank < 2) return b.input(index);
  Ints perm = AxesFrom(0, *rank);
  if (turns_batch) std::rotate(perm.begin(), perm.begin() + 1, perm.end() - 1);
  if (turns) std::swap(perm[*rank - 2], perm[*rank - 1]);
  return b.Op("Transpose", {b.input(index)}, {{"perm", perm}});
}

//   alpha * A * B + beta * C
absl::Status GemmOrFusedMatMul(NodeBuilder& b) {
  const auto rank = [&](size_t index) {
    return b.node().is("Gemm") ? 2 : b.facts(b.input(index)).rank();
  };
  ABSL_ASSIGN_OR_RETURN(Value * left, Operand(b, 0, rank(0)));
  ABSL_ASSIGN_OR_RETURN(Value * right, Operand(b, 1, rank(1)));
  ABSL_ASSIGN_OR_RETURN(Value * product, Scaled(b, b.Op("MatMul", {left, right}), "alpha"));
  if (b.input(2) == nullptr || b.node().Float("beta", 1) == 0) return EndAs(b, product);
  ABSL_ASSIGN_OR_RETURN(Value * bias, Scaled(b, b.input(2), "beta"));
  return EndWith(b, "Add", product, bias);
}

// The node's activation takes `parameters` as its attributes alpha, beta and gamma, or as its
// bounds.
absl::Status EndWithActivation(NodeBuilder& b, Value* x, const Floats& parameters) {
  const std::string activation(b.node().String("activation", "Identity"));
  const std::optional<Schema> schema = Schema::Find(activation, b.opset());
  if (activation == "Clip" && parameters.size() == 2 && b.opset() >= 11) {
    ABSL_ASSIGN_OR_RETURN(Value * least, b.Scalar("min", parameters[0]));
    ABSL_ASSIGN_OR_RETURN(Value * most, b.Scalar("max", parameters[1]));
    b.Become("Clip", {x, least, most});
    return absl::OkStatus();
  }
  if (!schema || schema->max_inputs() != 1) {
    return NoRule("its activation ", Quote(activation), " is not one of this opset");
  }
  b.Become(activation, {x});
  for (size_t i = 0; const char* name : {"alpha", "beta", "gamma", "min", "max"}) {
    if (schema->HasAttribute(name) && i < parameters.size()) {
      b.node().SetFloat(name, parameters[i++]);
    }
  }
  return absl::OkStatus();
}

// The node without its activation.
Value* PlainLayer(NodeBuilder& b, std::string_view op) {
  Node& layer = *b.Op(op, {b.input(0), b.input(1), b.input(2)})->producer();
  for (const Attribute& attribute : b.node().attributes()) {
    if (!attribute.name().starts_with("activation")) {
      layer.attributes().push_back({attribute.proto});
    }
  }
  return layer.output();
}

//   activation(Conv(x, w, b) + z)
absl::Status FusedConv(NodeBuilder& b) {
  Value* sum = PlainLayer(b, "Conv");
  if (b.input(3) != nullptr) sum = b.Op("Add", {sum, b.input(3)});
  Floats parameters;
  if (const Attribute* list = b.node().attribute("activation_params")) {
    parameters.assign(list->proto.floats().begin(), list->proto.floats().end());
  }
  return EndWithActivation(b, sum, parameters);
}

absl::Status FusedGemm(NodeBuilder& b) {
  Floats parameters;
  for (const char* name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (b.node().attribute(name) != nullptr) parameters.push_back(b.node().Float(name, 0));
  }
  return EndWithActivation(b, PlainLayer(b, "Gemm"), parameters);
}

constexpr auto kLayerRows = std::to_array<Decomposition>({
    {"Gemm com.microsoft.FusedMatMul com.microsoft.TransposeMatMul", GemmOrFusedMatMul,
     "alpha beta transA transB transBatchA transBatchB"},
    {"com.microsoft.FusedConv", FusedConv,
     "activation activation_params auto_pad dilations group kernel_shape pads strides"},
    {"com.microsoft.FusedGemm", FusedGemm,
     "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"},
});

}  // namespace

std::span<const Decomposition> LayerDecompositions() { return kLayerRows; }

}  // namespace onnxmill
