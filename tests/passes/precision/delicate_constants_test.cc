#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "tests/support/pass_harness.h"
#include "tests/support/verifying.h"

namespace onnxmill {
namespace {

class DelicateConstants : public VerifierTest {
 protected:
  static std::string WithConstants(std::string_view type, std::string_view constants,
                                   std::string_view nodes) {
    return absl::Substitute("g ($0[1,2] x) => ($0[1,2] y) <$1> { $2 }", type,
                            absl::StrReplaceAll(constants, {{"$0", type}}), nodes);
  }
  static int64_t LeftByCompression(std::string_view constants, std::string_view nodes) {
    return RunPass("compress_weights", WithConstants("float", constants, nodes),
                   {.same_outputs = false})
        .counters["skipped_delicate"];
  }
  // As the device would compute it, against the original.
  double ErrorOn(const std::vector<float>& sample, std::string_view chain,
                 const std::string& text) {
    more_.Clear();
    onnx::TensorProto input = FloatTensor("", sample);
    input.set_dims(0, 1);
    input.add_dims(2);
    AddSample("s/input_0.pb", input.SerializeAsString());
    more_.mutable_start()->set_no_verify(true);
    Must(Convert(ParseModel(text), {.chain = chain, .more = more_}));
    const v1::Verification found = Must(Compare(ParseModel(text), LoadModel(output())));
    const v1::OutputComparison& it =
        found.emulated_outputs().empty() ? found.outputs(0) : found.emulated_outputs(0);
    return it.new_non_finite() > 0 ? 1 : it.max_rel_error();
  }
};

TEST_F(DelicateConstants, CompressionLeavesThoseWhoseRoundingCouldMatter) {
  EXPECT_EQ(LeftByCompression("$0[2] k = {2, 1e-8}", "t = Tanh(x)  u = Add(t, x)  y = Div(u, k)"),
            1);
  EXPECT_EQ(LeftByCompression("$0[2] k = {1, 1e-8}", "a = Abs(x)  s = Add(a, k)  y = Log(s)"), 1);
  EXPECT_EQ(
      LeftByCompression("$0[2] m = {40.71, 1}, $0 s = {0.03}", "c = Sub(x, m)  y = Div(c, s)"), 1);
  EXPECT_EQ(LeftByCompression("$0 m = {-1357.1}, $0 s = {33.33}", "c = Mul(x, s)  y = Add(c, m)"),
            2);
  EXPECT_EQ(LeftByCompression("$0[2] m = {10.3, 7.41}, $0 v = {0.25}, int64[1] z = {0}",
                              "a = Neg(x)  b = Max(a, x)  u = Unsqueeze(m, z)  c = Sub(b, u)  s = "
                              "Sqrt(v)  y = Div(c, s)"),
            1);
  EXPECT_EQ(LeftByCompression("$0[2] k = {2, 1e-8}, $0 e = {-1}", "p = Pow(k, e)  y = Mul(x, p)"),
            1);
  EXPECT_EQ(LeftByCompression("$0[2,2] k = {2, 1e-8, 1, 3}", "d = Div(x, k)  y = MatMul(x, d)"), 1);
  EXPECT_EQ(LeftByCompression("$0 k = {0.1}", "p = Mul(x, k)  y = Floor(p)"), 1);
  EXPECT_EQ(LeftByCompression("$0[2] k = {0.1, 0.01}", "p = Mul(x, k)  y = Sin(p)"), 1);
}

TEST_F(DelicateConstants, CompressionRoundsAllOthers) {
  EXPECT_EQ(LeftByCompression("$0[2] m = {0.485, 0.456}, $0[2] s = {0.229, 0.224}",
                              "c = Sub(x, m)  y = Div(c, s)"),
            0);
  EXPECT_EQ(LeftByCompression(
                "$0[2,2] w = {1, 2, 3, 1e-9}, $0[2] b = {55.5, 1e-9}, $0[2] g = {0.3, 1e-9}",
                "p = MatMul(x, w)  a = Add(p, b)  t = Mul(a, g)  y = MatMul(t, w)"),
            0);
}

TEST_F(DelicateConstants, NarrowingKeepsTheArithmeticAroundThem) {
  const std::string_view scaler = "c = Sub(x, m)  d = Div(c, s)  y = Tanh(d)";
  EXPECT_LT(ErrorOn({3, 2e-8F}, "to_float16",
                    WithConstants("float", "$0[2] m = {1, 0}, $0[2] s = {2, 1e-8}", scaler)),
            0.002);
  EXPECT_LT(ErrorOn({40.74F, -74}, "to_float16",
                    WithConstants("float", "$0[2] m = {40.7128, -74.031}, $0 s = {0.03}", scaler)),
            0.002);
  EXPECT_LT(ErrorOn({0, 0}, "to_float32(float64)",
                    WithConstants("double", "$0[2] k = {1e-60, 1}", "s = Add(x, k)  y = Log(s)")),
            1e-6);
  EXPECT_LT(ErrorOn({1.7e9F, 1.7e9F}, "to_float32(float64)",
                    WithConstants("double", "$0 m = {1700000050}, $0 s = {60}", scaler)),
            1e-6);
}

TEST_F(DelicateConstants, AnIntegerGoesThroughFloat32AndBack) {
  // Float16 has no odd number past 2048.
  EXPECT_THAT(
      RunPass(
          "to_float16",
          R"(g (int64[4] length, float[4] x) => (int64[4] frames, float[4] y) <float k = {2999}, float step = {0.75}> {
      f = Cast <to = 1> (length)  p = Mul(f, step)  s = Add(p, k)  r = Floor(s)  frames = Cast <to = 7> (r)  y = Tanh(x) })",
          {.tolerance = 2e-3}),
      Counts("nodes_converted", 1));
}

}  // namespace
}  // namespace onnxmill
