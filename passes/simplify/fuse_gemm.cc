// Makes one Gemm of a product of two matrices, their Transposes and a bias.

#include <algorithm>

#include "passes/simplify/rule_sets.h"

namespace onnxmill {
namespace {

constexpr int64_t kFirstOpsetWithoutBias = 11;

// Runtimes have no Gemm for integers, and not all of them add the bias to an empty sum.
bool AreFloatMatrices(const Match& m, const Node& product) {
  return std::ranges::all_of(product.inputs().first(2), [&](const Value* matrix) {
    const Facts& facts = m.facts(matrix);
    return facts.rank() == 2 && std::ranges::count(*facts.dims, Dim(0)) == 0 &&
           (facts.type == DataType::kFloat || facts.type == DataType::kFloat16 ||
            facts.type == DataType::kDouble);
  });
}

// Add(MatMul(a, b), c) -> Gemm(a, b, c), if c does not enlarge the product
bool Bias(Match& m) {
  const Node& product = m.producer("product");
  const std::optional<Dims>& bias = m.facts(m["c"]).dims;
  const std::optional<Dims>& dims = m.facts(m["product"]).dims;
  if (product.optional_input(2) != nullptr || m["c"] == m["product"] ||
      !AreFloatMatrices(m, product) || !bias || !dims || bias->size() > dims->size() ||
      !std::equal(bias->rbegin(), bias->rend(), dims->rbegin(),
                  [](Dim own, Dim wanted) { return own == 1 || own == wanted; })) {
    return false;
  }
  m.BecomeCopyOf(product);
  m.node().header().set_op_type("Gemm");
  m.node().RemoveAttribute("beta");
  m.node().set_input(2, m["c"]);
  return true;
}

// MatMul(Transpose(a), b) -> Gemm<transA = 1>(a, b), and the same for b
Rewriter::Rule Transposed(size_t index, std::string_view attribute) {
  return [=](Match& m) {
    Node& node = m.node();
    if (!AreFloatMatrices(m, node) ||
        !m.Requires(node.is("Gemm") || m.opset() >= kFirstOpsetWithoutBias,
                    "a Gemm without a bias takes opset 11")) {
      return false;
    }
    node.header().set_op_type("Gemm");
    node.set_input(index, m["x"]);
    node.SetInt(attribute, node.Int(attribute, 0) == 0 ? 1 : 0);
    return true;
  };
}

// Reshape(Gemm(Reshape(x, [-1, k]), w, b), [..., n]) -> Add(MatMul(x, w), b)
bool Unflattened(Match& m) {
  const Node& gemm = m.producer("gemm");
  const std::optional<Dims>& from = m.facts(m["x"]).dims;
  const std::optional<Dims>& weight = m.facts(m["w"]).dims;
  const std::optional<Dims>& flat = m.facts(m["flat"]).dims;
  if (!from || from->empty() || !AreFloatMatrices(m, gemm) || flat->back() != from->back() ||
      m.facts(m["b"]).rank() != 1) {
    return false;
  }
  Dims to = *from;
  to.back() = weight->back();
  if (m.result().dims != to) return false;
  Node& product = m.AddCopyOf(gemm);
  m.Become(product, "MatMul", {m["x"], m["w"]});
  m.analysis().Infer(product);
  return m.Become("Add", {product.output(), m["b"]});
}

void FuseGemm(Rewriter& rewriter) {
  rewriter.Define("turned", "Transpose*<perm=[1,0]>(x)");
  rewriter.Add("gemms_fused", "Add(product=MatMul|Gemm<alpha, beta, transA, transB>(), c)", Bias,
               "Gemm");
  rewriter.Add("gemms_fused", "MatMul|Gemm<alpha, beta, transA, transB>($turned)",
               Transposed(0, "transA"), "Gemm");
  rewriter.Add("gemms_fused", "MatMul|Gemm<alpha, beta, transA, transB>(a, $turned)",
               Transposed(1, "transB"), "Gemm");
  rewriter.Add("gemms_unflattened",
               "Reshape<allowzero>(gemm=Gemm(flat=Reshape|Flatten*<allowzero, axis>(x), w, b))",
               Unflattened, "MatMul Add");
}

}  // namespace

PassDescriptor FuseGemmPass() {
  return {
      .name = "fuse_gemm",
      .summary = "Make one Gemm of a MatMul of matrices, their Transposes and the Add after it.",
      .details =
          "A MatMul of a higher rank stays, since a Gemm would need two Reshapes around it. For "
          "the same reason, a Gemm between two such Reshapes becomes a MatMul and an Add.",
      .add_rules = FuseGemm,
  };
}

}  // namespace onnxmill
