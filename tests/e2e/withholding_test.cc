// Weights that stay with the client.

#include <numeric>
#include <random>

#include "base/size.h"
#include "client/client.h"
#include "tests/e2e/fixture.h"
#include "tests/e2e/raw_call.h"

namespace onnxmill {
namespace {

class WithholdingTest : public EndToEndTest {
 protected:
  // Converts with and without withholding, which has to give the same files.
  v1::Report ConvertBothWays(std::string_view chain,
                             v1::ExternalData layout = v1::EXTERNAL_DATA_AUTO,
                             const std::optional<v1::Verify>& verify = std::nullopt) {
    v1::Report report;
    for (const bool send_all : {true, false}) {
      std::filesystem::remove_all(sandbox_ / (send_all ? "all" : "out"));
      client::Conversion conversion = {.input = input(),
                                       .output = sandbox_.Folder(send_all ? "all" : "out") / "m",
                                       .passes = Must(ParseChain(chain)),
                                       .verify = verify};
      conversion.layout.set_external_data(layout);
      report = Must(client::Client({.address = server_->address(), .send_all = send_all})
                        .Convert(conversion));
      if (send_all) EXPECT_EQ(report.sent_bytes(), report.input().bytes());
      if (send_all) EXPECT_EQ(report.received_bytes(), report.output().bytes());
    }
    EXPECT_EQ(sandbox_.List("out"), sandbox_.List("all"));
    for (const std::string& name : sandbox_.List("out")) {
      EXPECT_TRUE(sandbox_.Read("out/" + name) == sandbox_.Read("all/" + name)) << name;
    }
    return report;
  }
};

TEST_F(WithholdingTest, AChainThatReadsNoWeightsMovesNone) {
  StartServer({"--scratch-budget", "1MiB"});
  Save(MatMulChain(3, 512));
  const Exit done = Process(Command(true, {"-p", "convert_opset(version=21), name_nodes"})).Wait();
  EXPECT_THAT(done, Succeeds());
  EXPECT_THAT(done.out, ::testing::ContainsRegex("Sent [0-9]+ B and received [0-9]+ B"));
  EXPECT_THAT(Process(Command(true, {"--send-all"})).Wait(), ExitsWith(1, "--scratch-budget"));
}

TEST_F(WithholdingTest, OnlyWhatAPassChangedComesBack) {
  onnx::ModelProto model = MatMulChain(1, 512);
  *model.mutable_graph()->add_initializer() =
      RawTensor("ids", onnx::TensorProto::UINT8, {1 << 20}, std::string(kMiB, 'x'));
  Save(model);
  const v1::Report report = ConvertBothWays("compress_weights");
  EXPECT_EQ(report.sent_bytes(), report.input().bytes());
  EXPECT_EQ(report.received_bytes(), report.output().bytes() - kMiB);

  const v1::Report verified = ConvertBothWays("name_nodes", v1::EXTERNAL_DATA_AUTO, v1::Verify());
  EXPECT_EQ(verified.sent_bytes(), verified.input().bytes());
  EXPECT_LT(verified.received_bytes(), 1000);
}

TEST_F(WithholdingTest, SendsEverythingIfAWithheldTensorIsReadAfterAll) {
  // The check reads a sparse tensor's indices.
  onnx::ModelProto model = MatMulChain(1, 2);
  onnx::SparseTensorProto& sparse = *model.mutable_graph()->add_sparse_initializer();
  std::vector<int64_t> indices(5000);
  std::iota(indices.begin(), indices.end(), 0);
  sparse.add_dims(9000);
  *sparse.mutable_values() = NoiseTensor("sparse", {5000});
  *sparse.mutable_indices() = RawTensor("", onnx::TensorProto::INT64, {5000}, BytesOf(indices));
  Save(model);
  ConvertBothWays("");
  EXPECT_TRUE(JobEndsWith("WEIGHTS_NEEDED"));
}

TEST_F(WithholdingTest, AnyLayoutGivesTheSameBytes) {
  for (unsigned seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    onnx::ModelProto model = MatMulChain(1, 2);
    std::array<std::string, 2> data;
    uint64_t big_bytes = 0;
    for (int i = 0; i < 20; ++i) {
      const auto count =
          static_cast<int64_t>(std::array{3, 300, 3000, 30'000}[random() % 4] + (random() % 7));
      onnx::TensorProto& tensor = *model.mutable_graph()->add_initializer() =
          NoiseTensor(absl::StrCat("t", i), {count}, i);
      big_bytes += count >= 30'000 ? 4 * count : 0;
      if (const size_t place = random() % 4; place < data.size()) {
        data[place].append(random() % 100, 'p');
        data[place] += MakeExternal(tensor, absl::StrCat("./data", place), data[place].size());
        if (seed % 2 == 0) SetExternalKey(tensor, "length", "");
      } else if (place == 2) {
        tensor = FloatTensor(tensor.name(), Noise(count, i));
      }
    }
    for (size_t i = 0; i < data.size(); ++i) sandbox_.Write(absl::StrCat("in/data", i), data[i]);
    Save(model);
    const v1::Report report = ConvertBothWays(
        "name_nodes", seed % 3 == 0 ? v1::EXTERNAL_DATA_NEVER : v1::EXTERNAL_DATA_AUTO);
    EXPECT_LE(report.sent_bytes(), report.input().bytes() - big_bytes);
    EXPECT_LE(report.received_bytes(), report.output().bytes() - big_bytes);
  }
}

TEST_F(WithholdingTest, TheServerChecksAnOffer) {
  const auto offer = [&](const std::vector<std::pair<uint64_t, uint64_t>>& ranges,
                         const std::string& first_chunk) {
    v1::ConvertRequest request = StartMessage(100);
    request.mutable_start()->set_takes_copies(true);
    for (const auto& [offset, size] : ranges) {
      v1::Range& range = *request.mutable_start()->mutable_files(0)->add_withheld();
      range.set_offset(offset);
      range.set_size(size);
    }
    RawCall call(server_->address());
    call.Write(request);
    call.Write(ChunkMessage(0, first_chunk));
    call.CloseHalf();
    return call.Finish();
  };
  EXPECT_THAT(offer({{90, 11}}, ""), Fails(Reason::kProtocolMisuse, "ascending"));
  EXPECT_THAT(offer({{50, 10}, {55, 10}}, ""), Fails(Reason::kProtocolMisuse, "ascending"));
  EXPECT_THAT(offer({{1, ~0ULL}}, ""), Fails(Reason::kProtocolMisuse, "ascending"));
  EXPECT_THAT(offer({{2, 10}}, "abc"), Fails(Reason::kProtocolMisuse, "withheld"));
}

}  // namespace
}  // namespace onnxmill
