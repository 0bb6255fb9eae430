// Verification from the command line, here and on a server.

#include "tests/e2e/fixture.h"
#include "tests/support/paths.h"
#include "tests/support/verifying.h"

namespace onnxmill {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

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

    const Exit done = convert({"-p", "to_float16", "--verbose"});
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

TEST_F(VerifyTest, AServerRunsAModelThatIsLargerThanItsWorkersMemory) {
  StartServer({"--worker-memory", "300MiB"});
  onnx::ModelProto model = MatMulChain(100, 2);
  for (onnx::TensorProto& weight : *model.mutable_graph()->mutable_initializer()) {
    weight = RawTensor(weight.name(), onnx::TensorProto::FLOAT, {1024, 1024}, "");
    MakeExternal(weight, "data");
    SetExternalKey(weight, "length", absl::StrCat(4 << 20));
  }
  for (auto* port :
       {model.mutable_graph()->mutable_input(0), model.mutable_graph()->mutable_output(0)}) {
    port->mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim(1)->set_dim_value(
        1024);
  }
  std::filesystem::resize_file(sandbox_.Write("in/data", ""), 4 << 20);
  Save(model);
  EXPECT_THAT(Process(Command(true, {"--verify"})).Wait().out, HasSubstr(" pieces,"));
  EXPECT_THAT(Process(Command(true, {"--verify", "--run-memory", "1mb"})).Wait(),
              ExitsWith(1, "Give --run-memory 9MiB"));
}

TEST_F(VerifyTest, CalibratesAlikeHereAndOnAServerThatAsksForSamplesFirst) {
  Save(MatMulChain(2, 64));
  EXPECT_THAT(Process(Command(true, {"-p", "quantize_static"})).Wait(), ExitsWith(2, "--samples"));
  ASSERT_TRUE(JobEndsWith("BAD_USAGE"));
  EXPECT_EQ(server_->Log().back().received_bytes(), 0);

  const std::string sample = sandbox_.Write("a.npy", Npy("<f4", "1, 64", BytesOf(Noise(64))));
  ASSERT_THAT(Process(Command(false, {"-p", "quantize_static", "--samples", sample})).Wait(),
              Succeeds());
  const std::string local = ReadBytes(output());
  EXPECT_THAT(
      Process(Command(true, {"-p", "quantize_static", "--verify", "-v", "--samples", sample}))
          .Wait()
          .out,
      HasSubstr("2 integer kernels for 2 quantized layers"));
  EXPECT_TRUE(ReadBytes(output()) == local);
}

TEST_F(VerifyTest, AFailureKeepsItsFigures) {
  Save(MatMulChain(2, 64));
  for (const bool remote : {false, true}) {
    const Exit failed = Process(Command(remote, {"-p", "to_float16", "--verify", "--max-rms-error",
                                                 "1e-6", "--report", sandbox_ / "report"}))
                            .Wait();
    EXPECT_THAT(failed, ExitsWith(1, "--max-rms-error is 1e-06"));
    EXPECT_THAT(failed.out, AllOf(HasSubstr("differs"), HasSubstr("where the error grows"),
                                  Not(HasSubstr("Wrote"))));
    EXPECT_THAT(sandbox_.Read("report"),
                AllOf(HasSubstr(R"("ok": false)"), HasSubstr("OUTPUTS_DIFFER"),
                      HasSubstr(R"("suspect": true)")));
  }
}

TEST_F(VerifyTest, TakesManySamplesBeforeTheModel) {
  Save(MatMulChain(1, 2));
  const std::string row = Npy("<f4", "1, 2", BytesOf(Noise(2)));
  const std::string cat = sandbox_.Write("cat.npy", row);
  sandbox_.Write("sets/one/x.npy", row);
  sandbox_.Write("sets/two/x.npy", row);
  const auto verify = [&](const std::string& page) {
    return Process({"onnxmill", "verify", "--samples", cat, sandbox_ / "sets",
                    sandbox_.Write("dog.NPY", row), input(), "--html", page, input()})
        .Wait();
  };
  EXPECT_THAT(verify(sandbox_ / "page").out, HasSubstr("Verified on 4 samples"));
  EXPECT_THAT(verify(cat), ExitsWith(2, "would overwrite"));
}

TEST_F(VerifyTest, TheSummaryEndsWithWhatWasNotShown) {
  Save(MatMulChain(2, 64));
  for (const bool remote : {false, true}) {
    const auto summary = [&](const std::vector<std::string>& flags) {
      return Process(Command(remote, flags)).Wait().out;
    };
    EXPECT_THAT(summary({"-p", "to_float16"}),
                ::testing::EndsWith("Give real ones with --samples.\n"));
    EXPECT_THAT(summary({"-p", "to_bfloat16"}),
                ::testing::ContainsRegex("\nNot verified: [^\n]*\n$"));
    EXPECT_THAT(summary({"-p", "to_float16", "--no-verify"}), Not(HasSubstr("ONNX Runtime")));
  }
}

TEST_F(VerifyTest, LoadsAnotherRuntimeWithItsUsageReportsOff) {
  Save(MatMulChain(2, 64));
  const std::string old = ProgramFolder() / "../tests/libold-runtime.so";
  EXPECT_THAT(
      Process(Command(false, {"--verify", "--runtime", old}), "export ORT_DISABLE_TELEMETRY=0")
          .Wait(),
      ExitsWith(2, "1.0 (reports off)"));
  EXPECT_THAT(Process(Command(false, {"--verify", "--runtime", input()})).Wait(),
              ExitsWith(2, "cannot run models with"));

  const std::string other = SourceFolder() / ".deps/toolchain/lib/libonnxruntime.so";
  EXPECT_THAT(Process(Command(false, {"--verify", "--runtime", other})).Wait().out,
              HasSubstr("ONNX Runtime 1.24"));
  StartServer({"--runtime", other});
  EXPECT_THAT(Process(Command(true, {"--verify"})).Wait().out, HasSubstr("ONNX Runtime 1.24"));
}

}  // namespace
}  // namespace onnxmill
