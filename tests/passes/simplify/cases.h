// A short way to write many small cases for one pass.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tests/support/pass_harness.h"  // IWYU pragma: export

namespace onnxmill {

inline std::string AtOpset(int opset, std::string_view text) {
  return absl::StrCat("<ir_version: ", opset < 9 ? 3 : 9, R"(, opset_import: ["" : )", opset, "]>",
                      text);
}

// A model in which each input whose name begins with `w` is a float32 initializer of noise instead,
// and positive noise if it begins with `wp`.
inline onnx::ModelProto WithWeights(std::string_view text) {
  onnx::ModelProto model = ParseModel(text);
  onnx::GraphProto& graph = *model.mutable_graph();
  google::protobuf::erase_if(*graph.mutable_input(), [&](const onnx::ValueInfoProto& input) {
    if (!input.name().starts_with('w')) return false;
    std::vector<int64_t> dims;
    size_t count = 1;
    for (const auto& dim : input.type().tensor_type().shape().dim()) {
      count *= dims.emplace_back(dim.dim_value());
    }
    std::vector<float> values = Noise(count, graph.initializer_size() + 1);
    for (float& value : values) value += input.name().starts_with("wp") ? 2 : 0;
    *graph.add_initializer() =
        RawTensor(input.name(), onnx::TensorProto::FLOAT, dims, BytesOf(values));
    return true;
  });
  return model;
}

// The pass has changed the model, and the main graph has these operators, such as "Conv Relu".
inline ::testing::Matcher<const PassRun&> Leaves(std::string_view operators) {
  const std::vector<std::string> list = absl::StrSplit(operators, ' ', absl::SkipEmpty());
  return ::testing::AllOf(
      ::testing::Field("changed", &PassRun::changed, true),
      ::testing::ResultOf([](const PassRun& run) { return OpTypes(run.model.graph()); }, list));
}

// A graph, and the operators that are left of it; or kStays.
struct Case {
  std::string text;
  std::string_view left;
};
inline constexpr std::string_view kStays = "(unchanged)";

inline void ExpectAll(std::string_view chain, const std::vector<Case>& cases,
                      const Checks& checks = {}) {
  for (const auto& [text, left] : cases) {
    SCOPED_TRACE(text);
    EXPECT_THAT(RunPass(chain, WithWeights(text), checks),
                left == kStays ? IsUnchanged() : Leaves(left));
  }
}

}  // namespace onnxmill
