// The service as a client in another language sees it.

#include "tests/e2e/fixture.h"
#include "tests/e2e/raw_call.h"

namespace onnxmill {
namespace {

using ::testing::HasSubstr;
using Requests = std::vector<v1::ConvertRequest>;

class ProtocolTest : public EndToEndTest {
 protected:
  // Sends everything without waiting, and returns the data of the chunks that come back.
  absl::StatusOr<std::string> Call(const Requests& requests) {
    RawCall call(server_->address());
    for (const v1::ConvertRequest& request : requests) call.Write(request);
    call.CloseHalf();
    return call.Finish();
  }

  const std::string model_ = MatMulChain(1, 32).SerializeAsString();
};

TEST_F(ProtocolTest, ServesAClientThatNeitherWaitsNorChecksums) {
  EXPECT_TRUE(
      Must(Call({StartMessage(model_.size(), {"unused"}), ChunkMessage(0, model_.substr(0, 7), 1),
                 ChunkMessage(7, model_.substr(7), 1)})) == model_);
  EXPECT_TRUE(JobEndsWith("OK"));
}

TEST_F(ProtocolTest, NamesEachMisuse) {
  v1::ConvertRequest no_model;
  no_model.mutable_start();
  v1::ConvertRequest unfinished = StartMessage(4);
  unfinished.mutable_start()->set_more_files(true);
  v1::ConvertRequest two_models = StartMessage(4);
  two_models.MergeFrom(StartMessage(4));
  v1::ConvertRequest no_role = StartMessage(4);
  no_role.mutable_start()->add_files();
  const std::vector<std::pair<Requests, std::string>> calls = {
      {{}, "ended before start"},
      {{ChunkMessage(0, "ab")}, "first message must be start"},
      {{no_model}, "FILE_ROLE_MODEL"},
      {{StartMessage(4, {"w", "./w"})}, "listed twice"},
      {{unfinished, ChunkMessage(0, "ab")}, "not more_files"},
      {{StartMessage(4), StartMessage(4)}, "only chunks"},
      {{StartMessage(4), {}}, "only chunks"},
      {{v1::ConvertRequest()}, "first message must be start"},
      {{two_models}, "more than one model"},
      {{no_role}, "no role"},
      {{StartMessage(4), ChunkMessage(2, "cd"), ChunkMessage(0, "ab")}, "out of order"},
      {{StartMessage(4), ChunkMessage(0, "ab"), ChunkMessage(0, "ab")}, "out of order"},
      {{StartMessage(4), ChunkMessage(0, "abcde")}, "beyond the declared size"},
      {{StartMessage(4), ChunkMessage(~0ULL, "ab")}, "beyond the declared size"},
      {{StartMessage(4), ChunkMessage(0, "ab", 1)}, "the list has 1 file"},
      {{StartMessage(4), ChunkMessage(0, "ab")}, "ended after 2 of the 4 bytes"}};
  for (const auto& [requests, problem] : calls) {
    const absl::Status status = Call(requests).status();
    EXPECT_THAT(status, Fails(Reason::kProtocolMisuse, problem));
    EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
  }
}

TEST_F(ProtocolTest, SurvivesWhatIsNoMessageOrTooLargeAOne) {
  EXPECT_EQ(
      CallWithBytes(server_->address(), "/onnxmill.v1.ConversionService/Convert", "\xFF\xFF\xFF"),
      "");
  EXPECT_TRUE(JobEndsWith("PROTOCOL_MISUSE"));
  EXPECT_EQ(
      Call({StartMessage(5 << 20), ChunkMessage(0, std::string(5 << 20, 'x'))}).status().code(),
      absl::StatusCode::kResourceExhausted);
}

TEST_F(ProtocolTest, RefusesAWrongChecksum) {
  v1::ConvertRequest chunk = ChunkMessage(0, model_);
  chunk.mutable_chunk()->set_crc32c(0);
  const absl::Status status = Call({StartMessage(model_.size()), chunk}).status();
  EXPECT_THAT(status, Fails(Reason::kChecksumMismatch, "CRC32C"));
  EXPECT_EQ(status.code(), absl::StatusCode::kDataLoss);
}

TEST_F(ProtocolTest, ChecksForItselfWhatOurClientChecksFirst) {
  EXPECT_THAT(Call({StartMessage(0)}), Fails(Reason::kNotAModel, "is empty"));
  EXPECT_THAT(Call({StartMessage(4, {"../w"})}), Fails(Reason::kBadLocation, "leaves"));
  EXPECT_THAT(Call({StartMessage(1ULL << 45)}), Fails(Reason::kLimitExceeded, "--max-upload"));
  EXPECT_THAT(Call({StartMessage(~0ULL)}), Fails(Reason::kLimitExceeded, "limit"));

  onnx::ModelProto model = MatMulChain(1, 2);
  const std::string secret = sandbox_.Write("secret", "0123456789abcdef");
  for (const auto& [location, reason] :
       {std::pair<std::string, Reason>(secret, Reason::kBadLocation),
        {"../../../secret", Reason::kBadLocation},
        {"0", Reason::kMissingDataFile}}) {
    MakeExternal(*model.mutable_graph()->mutable_initializer(0), location);
    const std::string bytes = model.SerializeAsString();
    EXPECT_THAT(Call({StartMessage(bytes.size()), ChunkMessage(0, bytes)}), Fails(reason, ""))
        << location;
  }
}

TEST_F(ProtocolTest, KeepsSendingProgressWhileNothingHappens) {
  const pid_t worker = FreezeWorker();
  RawCall call(server_->address());
  ASSERT_TRUE(call.Start(model_.size()));
  call.Upload(model_);
  int beats = 0;
  for (v1::ConvertResponse response; call.Read(response);) {
    if (response.has_progress() && ++beats == 2) kill(worker, SIGCONT);
  }
  EXPECT_TRUE(call.Finish().ok());
}

TEST_F(ProtocolTest, AnswersHealthAndReflection) {
  // status = SERVING, for the server and for the service.
  EXPECT_EQ(CallWithBytes(server_->address(), "/grpc.health.v1.Health/Check", ""), "\x08\x01");
  EXPECT_EQ(CallWithBytes(server_->address(), "/grpc.health.v1.Health/Check",
                          "\x0A\x1Donnxmill.v1.ConversionService"),
            "\x08\x01");
  // list_services = "*".
  EXPECT_THAT(
      CallWithBytes(server_->address(), "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
                    "\x3A\x01*"),
      HasSubstr("onnxmill.v1.ConversionService"));
}

}  // namespace
}  // namespace onnxmill
