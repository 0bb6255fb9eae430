// The service as a client in another language sees it.

#include <future>

#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/grpcpp.h"
#include "onnxmill/v1/service.grpc.pb.h"
#include "proto/transport.h"
#include "tests/e2e/fixture.h"

namespace onnxmill {
namespace {

using ::testing::HasSubstr;
using Requests = std::vector<v1::ConvertRequest>;

v1::ConvertRequest Start(uint64_t size, const std::vector<std::string>& data_names = {}) {
  v1::ConvertRequest request;
  for (const std::string& name : data_names) {
    v1::File& data = *request.mutable_start()->add_files();
    data.set_name(name);
    data.set_role(v1::FILE_ROLE_DATA);
  }
  v1::File& model = *request.mutable_start()->add_files();
  model.set_role(v1::FILE_ROLE_MODEL);
  model.set_size(size);
  return request;
}

v1::ConvertRequest Chunk(uint64_t offset, std::string_view data, uint32_t file = 0) {
  v1::ConvertRequest request;
  request.mutable_chunk()->set_file(file);
  request.mutable_chunk()->set_offset(offset);
  request.mutable_chunk()->set_data(data);
  return request;
}

class ProtocolTest : public EndToEndTest {
 protected:
  std::shared_ptr<grpc::Channel> Connect() {
    return grpc::CreateChannel(server_->address(), grpc::InsecureChannelCredentials());
  }

  // Sends everything without waiting, and returns the data of the chunks that come back.
  absl::StatusOr<std::string> Call(const Requests& requests) {
    grpc::ClientContext context;
    const auto stub = v1::ConversionService::NewStub(Connect());
    const auto stream = stub->Convert(&context);
    for (const v1::ConvertRequest& request : requests) stream->Write(request);
    stream->WritesDone();
    std::string received;
    for (v1::ConvertResponse response; stream->Read(&response);)
      received += std::string(response.chunk().data());
    const grpc::Status status = stream->Finish();
    if (status.ok()) return received;
    const auto& trailers = context.GetServerTrailingMetadata();
    const auto reason = trailers.find(kReasonTrailer);
    return ErrorFromPeer(
        static_cast<absl::StatusCode>(status.error_code()),
        reason == trailers.end() ? "" : std::string(reason->second.data(), reason->second.size()),
        status.error_message());
  }

  // One message each way, as bytes, for services whose stubs we do not have.
  std::string CallRaw(const std::string& method, const std::string& bytes) {
    const grpc::Slice slice(bytes);
    const grpc::ByteBuffer request(&slice, 1);
    grpc::ByteBuffer response;
    grpc::ClientContext context;
    grpc::GenericStub stub(Connect());
    std::promise<void> done;
    stub.UnaryCall(&context, method, {}, &request, &response,
                   [&](const grpc::Status&) { done.set_value(); });
    done.get_future().wait();
    grpc::Slice flat;
    return response.DumpToSingleSlice(&flat).ok() ? std::string(flat.begin(), flat.end()) : "";
  }

  const std::string model_ = MatMulChain(1, 32).SerializeAsString();
};

TEST_F(ProtocolTest, ServesAClientThatNeitherWaitsNorChecksums) {
  EXPECT_TRUE(Must(Call({Start(model_.size(), {"unused"}), Chunk(0, model_.substr(0, 7), 1),
                         Chunk(7, model_.substr(7), 1)})) == model_);
  EXPECT_TRUE(ServerLogs("outcome=OK"));
  EXPECT_EQ(std::ranges::count(server_->process().err(), '\n'), 2)
      << "one line at start, one a job";
}

TEST_F(ProtocolTest, NamesEachMisuse) {
  v1::ConvertRequest no_model;
  no_model.mutable_start();
  v1::ConvertRequest unfinished = Start(4);
  unfinished.mutable_start()->set_more_files(true);
  const std::vector<std::pair<Requests, std::string>> calls = {
      {{}, "ended before start"},
      {{Chunk(0, "ab")}, "first message must be start"},
      {{no_model}, "FILE_ROLE_MODEL"},
      {{Start(4, {"w", "./w"})}, "listed twice"},
      {{unfinished, Chunk(0, "ab")}, "not more_files"},
      {{Start(4), Start(4)}, "only chunks"},
      {{Start(4), Chunk(2, "cd"), Chunk(0, "ab")}, "out of order"},
      {{Start(4), Chunk(0, "ab"), Chunk(0, "ab")}, "out of order"},
      {{Start(4), Chunk(0, "abcde")}, "beyond the declared size"},
      {{Start(4), Chunk(~0ULL, "ab")}, "beyond the declared size"},
      {{Start(4), Chunk(0, "ab", 1)}, "the list has 1 file"},
      {{Start(4), Chunk(0, "ab")}, "ended after 2 of the 4 bytes"}};
  for (const auto& [requests, problem] : calls) {
    const absl::Status status = Call(requests).status();
    EXPECT_THAT(status, Fails(Reason::kProtocolMisuse, problem));
    EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
  }
}

TEST_F(ProtocolTest, RefusesAWrongChecksum) {
  v1::ConvertRequest chunk = Chunk(0, model_);
  chunk.mutable_chunk()->set_crc32c(0);
  const absl::Status status = Call({Start(model_.size()), chunk}).status();
  EXPECT_THAT(status, Fails(Reason::kChecksumMismatch, "CRC32C"));
  EXPECT_EQ(status.code(), absl::StatusCode::kDataLoss);
}

TEST_F(ProtocolTest, ChecksForItselfWhatOurClientChecksFirst) {
  EXPECT_THAT(Call({Start(0)}), Fails(Reason::kNotAModel, "is empty"));
  EXPECT_THAT(Call({Start(4, {"../w"})}), Fails(Reason::kBadLocation, "leaves"));
  EXPECT_THAT(Call({Start(1ULL << 45)}), Fails(Reason::kLimitExceeded, "whole scratch disk"));
  EXPECT_THAT(Call({Start(~0ULL)}), Fails(Reason::kLimitExceeded, "limit"));

  onnx::ModelProto model = MatMulChain(1, 2);
  const std::string secret = sandbox_.Write("secret", "0123456789abcdef");
  for (const auto& [location, reason] :
       {std::pair<std::string, Reason>(secret, Reason::kBadLocation),
        {"../../../secret", Reason::kBadLocation},
        {"0", Reason::kMissingDataFile}}) {
    MakeExternal(*model.mutable_graph()->mutable_initializer(0), location);
    const std::string bytes = model.SerializeAsString();
    EXPECT_THAT(Call({Start(bytes.size()), Chunk(0, bytes)}), Fails(reason, "")) << location;
  }
}

TEST_F(ProtocolTest, KeepsSendingProgressWhileNothingHappens) {
  const pid_t worker = FreezeWorker();
  grpc::ClientContext context;
  const auto stub = v1::ConversionService::NewStub(Connect());
  const auto stream = stub->Convert(&context);
  stream->Write(Start(model_.size()));
  stream->WriteLast(Chunk(0, model_), {});
  int beats = 0;
  for (v1::ConvertResponse response; stream->Read(&response);) {
    if (response.has_progress() && ++beats == 2) kill(worker, SIGCONT);
  }
  EXPECT_TRUE(stream->Finish().ok());
}

TEST_F(ProtocolTest, AnswersHealthAndReflection) {
  // status = SERVING, for the server and for the service.
  EXPECT_EQ(CallRaw("/grpc.health.v1.Health/Check", ""), "\x08\x01");
  EXPECT_EQ(CallRaw("/grpc.health.v1.Health/Check", "\x0A\x1Donnxmill.v1.ConversionService"),
            "\x08\x01");
  // list_services = "*".
  EXPECT_THAT(CallRaw("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", "\x3A\x01*"),
              HasSubstr("onnxmill.v1.ConversionService"));
}

}  // namespace
}  // namespace onnxmill
