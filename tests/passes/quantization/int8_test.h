// A fixture for the passes that compute in 8 bits. Each result is verified on the samples, with
// ONNX Runtime's optimizer too.

#pragma once

#include <cstring>
#include <map>

#include "tests/support/pass_harness.h"  // IWYU pragma: export
#include "tests/support/verifying.h"     // IWYU pragma: export

namespace onnxmill {

using Weights = std::map<std::string, std::vector<int64_t>>;

inline onnx::ModelProto WithWeights(std::string_view text, const Weights& weights) {
  onnx::ModelProto model = ParseModel(text);
  for (unsigned seed = 1; const auto& [name, dims] : weights) {
    *model.mutable_graph()->add_initializer() = NoiseTensor(name, dims, seed++);
  }
  return model;
}

// Multiplies `count` values of a weight, from `first` on, by `factor`.
inline void Scale(onnx::ModelProto& model, std::string_view name, size_t first, size_t count,
                  float factor) {
  std::string& bytes = *std::ranges::find(*model.mutable_graph()->mutable_initializer(), name,
                                          &onnx::TensorProto::name)
                            ->mutable_raw_data();
  std::vector<float> values(count);
  std::memcpy(values.data(), &bytes[4 * first], 4 * count);
  for (float& value : values) value *= factor;
  bytes.replace(4 * first, 4 * count, BytesOf(values));
}

class Int8Test : public VerifierTest {
 protected:
  // Returns the relative RMS error of the first output, as users run the model.
  double Quantize(std::string_view chain, const onnx::ModelProto& model) {
    report_ = Must(ConvertVerified(chain, model));
    result_ = LoadModel(output());
    EXPECT_THAT(RunPass("check", result_, {.same_outputs = false}), IsUnchanged());
    return report_.verification().optimized_outputs(0).rms_error();
  }

  int64_t counter(const std::string& name) const {
    const auto& counters = report_.passes().rbegin()->counters();
    return counters.contains(name) ? counters.at(name) : 0;
  }
  int64_t CountOf(std::string_view op_type) const {
    return std::ranges::count(OpTypes(result_.graph()), op_type);
  }
  // The quantized layers, and how many of them were fused.
  std::pair<int, int> fused() const {
    return {report_.verification().quantized_layers(), report_.verification().integer_kernels()};
  }
  std::string WhyKept(std::string_view node) const {
    for (const v1::KeptNode& kept : report_.kept_nodes()) {
      if (kept.node().find(node) != std::string::npos) return kept.why();
    }
    return "";
  }

  v1::Report report_;
  onnx::ModelProto result_;
};

// Its second layer reads one channel that is 500 times the others, and weighs that accordingly.
inline onnx::ModelProto WithAnOutlier() {
  onnx::ModelProto model =
      WithWeights(R"(g (float[n,64] x) => (float[n,64] y) {
      [first] a = MatMul(x, u)  b = Mul(a, gain)  [second] c = MatMul(b, v)  [third] y = MatMul(c, w) })",
                  {{"u", {64, 64}}, {"gain", {64}}, {"v", {64, 64}}, {"w", {64, 64}}});
  Scale(model, "gain", 0, 1, 500);
  Scale(model, "v", 0, 64, 1 / 500.0F);
  return model;
}

}  // namespace onnxmill
