// The commands besides `convert`.

#include "google/protobuf/json/json.h"
#include "onnxmill/v1/inspection.pb.h"
#include "tests/e2e/fixture.h"
#include "tests/support/paths.h"

namespace onnxmill {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

class InspectTest : public ::testing::Test {
 protected:
  Exit Run(const onnx::ModelProto& model, bool json = false) {
    std::vector<std::string> command = {"onnxmill", "inspect",
                                        sandbox_.Write("m.onnx", model.SerializeAsString())};
    if (json) command.emplace_back("--json");
    return Process(command).Wait();
  }

  v1::Inspection Inspect(const onnx::ModelProto& model) {
    v1::Inspection inspection;
    Must(google::protobuf::json::JsonStringToMessage(Run(model, true).out, &inspection));
    return inspection;
  }

  Sandbox sandbox_;
};

TEST_F(InspectTest, DescribesAModel) {
  const onnx::ModelProto model = MatMulChain(2, 32);
  EXPECT_THAT(Run(model).out,
              AllOf(HasSubstr("ai.onnx 17"), HasSubstr("h0  float32[1,32]"), HasSubstr("MatMul  2"),
                    HasSubstr("float32  8.0 KiB"), HasSubstr("w1  float32[32,32]  4.0 KiB"),
                    HasSubstr("full check     passes")));
  EXPECT_THAT(Run(model, true).out, HasSubstr("\"has_external_data\": false"));
  EXPECT_EQ(Inspect(NestedIfs(3)).operators().at("If"), 3);
}

TEST_F(InspectTest, WorksWhenTheDataIsMissingOrShort) {
  onnx::ModelProto model =
      ParseModel("g (float[6] x) => (float[2, 3] y) { r = Reshape(x, to)  y = Add(r, b) }");
  onnx::GraphProto& graph = *model.mutable_graph();
  MakeExternal(*graph.add_initializer() = RawTensor("to", onnx::TensorProto::INT64, {2}, ""),
               "gone.bin");
  MakeExternal(*graph.add_initializer() = NoiseTensor("b", {3}), "short.bin", 100);
  sandbox_.Write("short.bin", "x");
  const v1::Inspection inspection = Inspect(model);
  EXPECT_TRUE(inspection.has_external_data());
  EXPECT_TRUE(inspection.valid());
  EXPECT_FALSE(inspection.data_files(0).found());
  EXPECT_EQ(inspection.data_files(1).needed_bytes(), 112);
  EXPECT_THAT(Run(model).out, AllOf(HasSubstr("MISSING"), HasSubstr("TOO SHORT")));
}

TEST_F(InspectTest, ShowsFaultsAndHostileNamesAsText) {
  onnx::ModelProto model = ParseModel("g (float[2] x) => (float[3] y) { y = Neg(x) }");
  model.set_producer_name("\x1b[2J\xFF");
  const Exit exit = Run(model);
  EXPECT_THAT(exit, Succeeds());
  EXPECT_THAT(exit.out, AllOf(::testing::ContainsRegex("is\\s+declared\\s+with\\s+3"),
                              HasSubstr(R"(\x1b[2J\xff)")));
  EXPECT_FALSE(Inspect(model).valid());
}

TEST_F(EndToEndTest, MpsxTakesTheScriptsFlagsHereAndThere) {
  Save(MatMulChain(1, 32));
  for (const std::string& server : {std::string(), server_->address()}) {
    ASSERT_THAT(Process({"onnxmill", "mpsx", "--half", "--input", input(), "--output", output(),
                         "--server", server})
                    .Wait(),
                Succeeds());
    EXPECT_EQ(LoadModel(output()).producer_name(), "MPSX");
    EXPECT_EQ(LoadModel(output()).graph().initializer(0).raw_data().size(), 2048);
    std::filesystem::remove(output());
  }
  EXPECT_THAT(Process(Command(true, {"-p", "convert_onnx_to_mpsx, name_nodes"})).Wait(),
              ExitsWith(2, "no pass can follow"));
  ASSERT_TRUE(JobEndsWith("BAD_USAGE"));
  EXPECT_EQ(server_->Log().back().received_bytes(), 0);
}

TEST(Docs, ThePassesPageIsCurrent) {
  EXPECT_EQ(ReadBytes(SourceFolder() / "docs/passes.md"),
            Process({"onnxmill", "passes", "--markdown"}).Wait().out)
      << "Run `make docs`.";
}

}  // namespace
}  // namespace onnxmill
