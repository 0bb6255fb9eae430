#include "tests/passes/simplify/cases.h"

namespace onnxmill {
namespace {

// The head is the table's transpose, but for the element at `spoiled`.
onnx::ModelProto TableAndHead(std::optional<size_t> spoiled) {
  constexpr int64_t kRows = 40;
  constexpr int64_t kWidth = 8;
  onnx::ModelProto model = ParseModel(
      "g (int64[2] ids) => (float[2,40] y) { rows = Gather(table, ids)  y = MatMul(rows, head) }");
  const std::vector<float> table = Noise(kRows * kWidth);
  std::vector<float> head(table.size());
  for (size_t i = 0; i < table.size(); ++i) head[(i % kWidth * kRows) + (i / kWidth)] = table[i];
  if (spoiled) head[*spoiled] += 1;
  auto& initializers = *model.mutable_graph()->mutable_initializer();
  *initializers.Add() = RawTensor("head", onnx::TensorProto::FLOAT, {kWidth, kRows}, BytesOf(head));
  *initializers.Add() =
      RawTensor("table", onnx::TensorProto::FLOAT, {kRows, kWidth}, BytesOf(table));
  return model;
}

TEST(ShareTransposedWeights, KeepsTheTableAndTurnsItForTheHead) {
  const PassRun run = RunPass("share_transposed_weights, fold_constants",
                              TableAndHead(std::nullopt), {.tolerance = 1e-6});
  EXPECT_THAT(run, Leaves("Transpose Gather MatMul"));
  EXPECT_THAT(Names(run.model.graph().initializer()), ::testing::ElementsAre("table"));
}

TEST(ShareTransposedWeights, ComparesEveryElement) {
  EXPECT_THAT(RunPass("share_transposed_weights", TableAndHead(319)), IsUnchanged());
}

}  // namespace
}  // namespace onnxmill
