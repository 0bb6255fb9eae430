// What holds for `onnxmill convert` with and without a server.

#include <fstream>

#include "base/size.h"
#include "files/file.h"
#include "google/protobuf/json/json.h"
#include "onnxmill/v1/report.pb.h"
#include "tests/e2e/fixture.h"
#include "tests/support/runtime.h"

namespace onnxmill {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class ConvertTest : public EndToEndTest, public ::testing::WithParamInterface<bool> {
 protected:
  Exit Convert(const std::vector<std::string>& flags = {}, const std::string& setup = ":") {
    std::vector<std::string> command = Command(GetParam(), {"--report", sandbox_ / "report.json"});
    command.insert(command.end(), flags.begin(), flags.end());
    return Process(command, setup).Wait();
  }

  v1::Report Report() {
    v1::Report report;
    Must(google::protobuf::json::JsonStringToMessage(sandbox_.Read("report.json"), &report));
    return report;
  }

  void ExpectRefusal(const Exit& exit, int code, std::string_view reason, const std::string& text) {
    EXPECT_THAT(exit, ExitsWith(code, text));
    EXPECT_EQ(exit.out, "");
    EXPECT_EQ(Report().error().reason(), reason);
    EXPECT_THAT(sandbox_.List("out"), IsEmpty());
  }
};

INSTANTIATE_TEST_SUITE_P(Where, ConvertTest, ::testing::Bool(),
                         [](const auto& remote) { return remote.param ? "Remote" : "Local"; });

TEST_P(ConvertTest, HalvesAModelThatThenRuns) {
  Save(MatMulChain(2, 700));
  const Exit exit =
      Convert({"--passes", " Compress_Weights ( MIN_BYTES = 1 KiB ) ", "-p", "check", "--verbose"});
  ASSERT_THAT(exit, Succeeds());
  EXPECT_THAT(exit.out, AllOf(HasSubstr("50.0%"), HasSubstr("compressed=2")));
  EXPECT_EQ(exit.err, "");
  EXPECT_THAT(sandbox_.List("out"), ElementsAre("model.onnx"));
  EXPECT_TRUE(SameOutputs(Must(RunInRuntime(output())), Must(RunInRuntime(input())), 0.2));
  EXPECT_TRUE(Report().ok());
  EXPECT_EQ(Report().output().bytes(), fs::file_size(output()));
  EXPECT_THAT(sandbox_.Read("report.json"), HasSubstr("\"compressed\": 2"));
}

TEST_P(ConvertTest, TakesThousandsOfFilesUnderADescriptorLimit) {
  StartServer({}, "ulimit -n 256");
  onnx::ModelProto model = MatMulChain(3000, 16);
  const std::string original = model.SerializeAsString();
  // The long names also make the list of files travel in parts.
  for (onnx::TensorProto& tensor : *model.mutable_graph()->mutable_initializer()) {
    const std::string location = absl::StrCat(std::string(200, 'd'), "/", tensor.name());
    sandbox_.Write("in/" + location, MakeExternal(tensor, location));
  }
  Save(model);
  ASSERT_THAT(Convert({"--external-data", "NEVER"}, "ulimit -n 256"), Succeeds());
  EXPECT_TRUE(ReadBytes(output()) == original);
  ASSERT_THAT(
      Convert({"--max-data-file", "1k", "--data-name", std::string(200, 'w')}, "ulimit -n 256"),
      Succeeds());
  EXPECT_EQ(sandbox_.List("out").size(), 3001);
}

TEST_P(ConvertTest, ConvertsATensorPastTwoGiB) {
  // A sparse file: zeros, but for a row at each end and one astride the 2 GiB mark.
  constexpr int64_t kRows = 140'000;
  constexpr int64_t kRowBytes = 4000 * sizeof(float);
  const std::vector<int64_t> rows = {0, static_cast<int64_t>(2 * kGiB) / kRowBytes, kRows - 1};
  onnx::ModelProto model = ParseModel("g () => (float[3, 4000] y) { y = Gather(table, rows) }");
  *model.mutable_graph()->add_initializer() =
      RawTensor("table", onnx::TensorProto::FLOAT, {kRows, 4000}, "");
  *model.mutable_graph()->add_initializer() =
      RawTensor("rows", onnx::TensorProto::INT64, {3}, BytesOf(rows));
  MakeExternal(*model.mutable_graph()->mutable_initializer(0), "table.bin");
  Save(model);
  const File data = Must(File::Create(sandbox_ / "in/table.bin", "table.bin"));
  for (const int64_t row : rows) Must(data.Write(row * kRowBytes, BytesOf(Noise(4000, row))));

  ExpectRefusal(Convert({"--external-data", "never"}), 1, "CANNOT_CONVERT", "under 2 GiB");
  ASSERT_THAT(Convert({"--passes", "infer_shapes, compress_weights"}), Succeeds());
  EXPECT_EQ(fs::file_size(output() + ".data"), kRows * kRowBytes / 2);
  EXPECT_TRUE(SameOutputs(Must(RunInRuntime(output())), Must(RunInRuntime(input())), 1e-3));
}

TEST_P(ConvertTest, RefusesWhatIsNotAWholeModel) {
  ExpectRefusal(Convert(), 1, "BAD_PATH", "No such file");
  sandbox_.Write("in/model.onnx", "");
  ExpectRefusal(Convert(), 1, "NOT_A_MODEL", "is empty");
  onnx::ModelProto model = MatMulChain(1, 32);
  sandbox_.Write("in/model.onnx", model.SerializeAsString().substr(0, 999));
  ExpectRefusal(Convert(), 1, "TRUNCATED_MODEL", "cut short");
  Save(NestedIfs(32));
  ExpectRefusal(Convert(), 1, "LIMIT_EXCEEDED", "31 nested graphs");

  const std::string bytes = MakeExternal(*model.mutable_graph()->mutable_initializer(0), "w");
  Save(model);
  ExpectRefusal(Convert(), 1, "MISSING_DATA_FILE", "does not exist");
  sandbox_.Write("in/w", bytes.substr(1));
  ExpectRefusal(Convert(), 1, "SHORT_DATA_FILE", "which has 4095");
  EXPECT_EQ(Report().error().code(), "INVALID_ARGUMENT");
}

TEST_P(ConvertTest, RefusesABadCommandLine) {
  Save(MatMulChain(1, 32));
  ExpectRefusal(Convert({"-p", "compres_weights"}), 2, "UNKNOWN_PASS",
                "Did you mean compress_weights?");
  ExpectRefusal(Convert({"-p", "compress_weights(minbytes=1)"}), 2, "BAD_OPTION", "min_bytes");
  if (GetParam()) EXPECT_THAT(server_->process().err(), ::testing::Not(HasSubstr("accepted")));
  ExpectRefusal(Convert({"-p", "check("}), 2, "BAD_USAGE", "at its end");
  ExpectRefusal(Convert({"--max-data-file", "big"}), 2, "BAD_USAGE", "takes a size");
  ExpectRefusal(Convert({"--data-name", "../w"}), 2, "BAD_USAGE", "plain file name");
  ExpectRefusal(Convert({"--bogus"}), 2, "BAD_USAGE", "--bogus");
}

TEST_P(ConvertTest, LeavesAnEarlierOutputAsItWasWhenTheDiskIsFull) {
  Save(MatMulChain(1, 300));
  sandbox_.Write("out/model.onnx", "earlier");
  EXPECT_THAT(Convert({}, "ulimit -f 100"), ExitsWith(1, "The disk is full"));
  EXPECT_EQ(Report().error().code(), "RESOURCE_EXHAUSTED");
  EXPECT_THAT(sandbox_.List("out"), ElementsAre("model.onnx"));
  EXPECT_EQ(ReadBytes(output()), "earlier");
}

TEST_P(ConvertTest, NeverOverwritesWhatTheInputNeeds) {
  onnx::ModelProto model = MatMulChain(1, 32);
  const std::string bytes =
      MakeExternal(*model.mutable_graph()->mutable_initializer(0), "model.onnx.data");
  sandbox_.Write("in/model.onnx.data", bytes);
  Save(model);
  fs::create_directory_symlink("in", sandbox_ / "out");
  EXPECT_THAT(Convert({"-p", "compress_weights"}), ExitsWith(1, "which the input needs"));
  EXPECT_THAT(Process(Command(GetParam(), {"--report", input() + ".data"})).Wait(),
              ExitsWith(2, "part of a model"));
  EXPECT_TRUE(sandbox_.Read("in/model.onnx.data") == bytes);
  EXPECT_THAT(Convert({"-p", "compress_weights", "--data-name", "half.bin"}), Succeeds());
}

TEST_P(ConvertTest, ShowsHostileNamesAsText) {
  onnx::ModelProto model = MatMulChain(1, 2);
  model.mutable_graph()->mutable_initializer(0)->set_name("\x1b[2J\nerror: forged \xFF");
  model.mutable_graph()->mutable_initializer(0)->add_dims(3);
  Save(model);
  ExpectRefusal(Convert(), 1, "INVALID_TENSOR", R"("\x1b[2J\x0aerror: forged \xff")");
  EXPECT_EQ(server_->process().err().find('\x1b'), std::string::npos);
}

TEST_P(ConvertTest, ListsAndDescribesPasses) {
  const std::string where = GetParam() ? "export ONNXMILL_SERVER=" + server_->address() : ":";
  EXPECT_THAT(Process({"onnxmill", "passes"}, where).Wait().out, HasSubstr("infer_shapes"));
  EXPECT_THAT(Process({"onnxmill", "passes", "Compress_Weights"}, where).Wait().out,
              HasSubstr("min_bytes=SIZE"));
  EXPECT_THAT(Process({"onnxmill", "passes", "--json"}, where).Wait().out,
              HasSubstr("\"max_opset\": 27"));
  EXPECT_THAT(Process({"onnxmill", "passes", "chek"}, where).Wait(),
              ExitsWith(2, "Did you mean check?"));
}

TEST_F(EndToEndTest, GivesTheSameBytesHereAndThere) {
  Save(MatMulChain(3, 777));
  std::vector<std::string> results;
  for (const bool remote : {false, true}) {
    ASSERT_THAT(Process(Command(remote, {"-p", "compress_weights, infer_shapes", "--external-data",
                                         "always", "-q"}))
                    .Wait(),
                Succeeds());
    results.push_back(ReadBytes(output()) + ReadBytes(output() + ".data"));
  }
  EXPECT_TRUE(results[0] == results[1]);
}

}  // namespace
}  // namespace onnxmill
