#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

std::string At(int ir, int opset, std::string_view graph) {
  return absl::StrCat("<ir_version: ", ir, R"(, opset_import: ["" : )", opset, R"(, "local" : 1]>)",
                      graph);
}

constexpr std::string_view kPlain =
    "g (float[1] x) => (float[1] y) <float[1] w = {2}> { y = Mul(x, w) }";

TEST(SetIrVersion, LowersWhenNothingNeedsMore) {
  EXPECT_EQ(RunPass("set_ir_version(version=8)", At(10, 17, kPlain)).model.ir_version(), 8);
}

TEST(SetIrVersion, NamesTheFeatureThatNeedsMore) {
  const auto refuses = [](const char* text) { return Fails(Reason::kCannotConvert, text); };
  EXPECT_THAT(RunPass("set_ir_version(version=9)", At(10, 21, kPlain)),
              refuses("opset 21, which came with IR 10"));
  EXPECT_THAT(RunPass("set_ir_version(version=3)", At(4, 8, kPlain)),
              refuses("initializers that are not inputs"));
  EXPECT_THAT(RunPass("set_ir_version(version=8)", At(10, 17, "g (int4[2] x) => (int4[2] x) {}")),
              refuses("int4"));
  EXPECT_THAT(RunPass("set_ir_version(version=7)",
                      At(8, 13, R"(g (float[1] x) => (float[1] y) { y = local.F(x) }
      <domain: "local", opset_import: ["" : 13]> F (v) => (r) { r = Neg(v) })")),
              refuses("inline_functions"));
  EXPECT_THAT(RunPass("set_ir_version(version=99)", At(8, 17, kPlain)),
              Fails(Reason::kBadOption, "from 3 to 14"));
}

TEST(SetIrVersion, GoesBelow10OnceNodeMetadataIsStripped) {
  onnx::ModelProto model = ParseModel(At(10, 17, kPlain));
  model.mutable_graph()->mutable_node(0)->add_metadata_props()->set_key("namespace");
  EXPECT_THAT(RunPass("set_ir_version(version=9)", model),
              Fails(Reason::kCannotConvert, "strip_doc_strings(metadata=true)"));
  EXPECT_EQ(RunPass("strip_doc_strings(metadata=true), set_ir_version(version=9)", model)
                .model.ir_version(),
            9);
}

TEST(SetIrVersion, KeepsTheWeightsOfAnIr3ModelConstant) {
  EXPECT_THAT(
      RunPass("set_ir_version(version=7)",
              At(3, 8, "g (float[1] x, float[1] w = {2}) => (float[1] y) { y = Mul(x, w) }")),
      Gives(kPlain));
}

}  // namespace
}  // namespace onnxmill
