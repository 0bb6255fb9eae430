// Verification from the command line, here and on a server.

#include "tests/e2e/fixture.h"

namespace onnxmill {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class VerifyTest : public EndToEndTest {};

TEST_F(VerifyTest, WritesAModelOnlyIfItAgrees) {
  Save(MatMulChain(2, 64));
  sandbox_.Write("my samples/input_0.pb", NoiseTensor("", {1, 64}).SerializeAsString());
  sandbox_.Write("my samples/output_0.pb", "not for us");
  for (const bool remote : {false, true}) {
    const auto convert = [&](std::vector<std::string> flags) {
      flags.insert(flags.end(), {"--verify", "--samples", sandbox_ / "my samples/"});
      return Process(Command(remote, flags)).Wait();
    };
    EXPECT_THAT(convert({"-p", "to_float16", "--max-error", "1e-6"}),
                ExitsWith(1, "--max-error is 1e-06"));
    EXPECT_THAT(convert({"-p", "to_bfloat16"}), ExitsWith(4, "--allow-unverified"));
    EXPECT_THAT(convert({"--min-cosine", "2"}), ExitsWith(2, "out of range"));
    EXPECT_THAT(convert({"--samples", sandbox_ / "in"}), ExitsWith(1, "holds no NAME.npy"));
    EXPECT_THAT(sandbox_.List("out"), IsEmpty());

    const Exit done = convert({"-p", "to_float16"});
    EXPECT_THAT(done, Succeeds());
    EXPECT_THAT(done.out, AllOf(HasSubstr("Verified on 1 sample"), HasSubstr(" dB")));
    std::filesystem::remove(output());
  }
}

TEST_F(VerifyTest, ComparesTwoFiles) {
  Save(MatMulChain(2, 64));
  ASSERT_THAT(
      Process(Command(false, {"-p", "quantize_weights", "--external-data", "always"})).Wait(),
      Succeeds());
  const Exit close = Process({"onnxmill", "verify", input(), output(), "--json"}).Wait();
  EXPECT_THAT(close, Succeeds());
  EXPECT_THAT(close.out, HasSubstr(R"("verdict": "VERDICT_PASSED")"));

  const Exit far = Process({"onnxmill", "verify", input(),
                            sandbox_.Write("other", MatMulChain(1, 64).SerializeAsString())})
                       .Wait();
  EXPECT_NE(far.code, 0);
  EXPECT_THAT(Process({"onnxmill", "verify", input(), output(), "--dim", "batch"}).Wait(),
              ExitsWith(2, "NAME=N"));
}

TEST_F(VerifyTest, TheServerRefusesBeforeTheUploadWhatItCouldNotRun) {
  StartServer({"--worker-memory", "200MiB"});
  onnx::ModelProto model = MatMulChain(1, 2);
  onnx::TensorProto& tensor = *model.mutable_graph()->add_initializer() =
      RawTensor("big", onnx::TensorProto::UINT8, {300 << 20}, "");
  MakeExternal(tensor, "data");
  SetExternalKey(tensor, "length", absl::StrCat(300 << 20));
  std::filesystem::resize_file(sandbox_.Write("in/data", ""), 300 << 20);
  Save(model);
  EXPECT_THAT(Process(Command(true, {"--verify"})).Wait(), ExitsWith(1, "--worker-memory"));
  ASSERT_TRUE(JobEndsWith("LIMIT_EXCEEDED"));
  EXPECT_EQ(server_->Log().back().received_bytes(), 0);
}

}  // namespace
}  // namespace onnxmill
