// The client against a server that answers whatever the test tells it to.

#include "client/client.h"

#include "base/size.h"
#include "crc32c/crc32c.h"
#include "grpcpp/grpcpp.h"
#include "onnxmill/v1/service.grpc.pb.h"
#include "tests/support/protos.h"
#include "tests/support/sandbox.h"
#include "tests/support/status.h"

namespace onnxmill::client {
namespace {

using Responses = std::vector<v1::ConvertResponse>;

v1::ConvertResponse List(const std::vector<std::pair<std::string, uint64_t>>& files) {
  v1::ConvertResponse response;
  response.mutable_files();
  for (const auto& [name, size] : files) {
    v1::File& file = *response.mutable_files()->add_files();
    file.set_name(name);
    file.set_size(size);
    file.set_role(response.files().files_size() == 1 ? v1::FILE_ROLE_MODEL : v1::FILE_ROLE_DATA);
  }
  return response;
}

v1::ConvertResponse Chunk(std::string_view data, std::optional<uint32_t> crc = std::nullopt) {
  v1::ConvertResponse response;
  response.mutable_chunk()->set_data(data);
  response.mutable_chunk()->set_crc32c(crc.value_or(crc32c::Crc32c(data.data(), data.size())));
  return response;
}

v1::ConvertResponse Copy(uint32_t file, uint64_t offset, uint64_t size) {
  v1::ConvertResponse response;
  v1::Copy& copy = *response.mutable_chunk()->mutable_copy();
  copy.set_file(file);
  copy.set_offset(offset);
  copy.set_size(size);
  return response;
}

v1::ConvertResponse Report() {
  v1::ConvertResponse response;
  response.mutable_report()->set_ok(true);
  return response;
}

class ClientTest : public ::testing::Test, public v1::ConversionService::Service {
 protected:
  grpc::Status Convert(
      grpc::ServerContext* /*context*/,
      grpc::ServerReaderWriter<v1::ConvertResponse, v1::ConvertRequest>* stream) override {
    // A copy, because a client that gives up early goes on to the next case.
    const Responses responses = calls_.at(next_call_++);
    v1::ConvertResponse acceptance;
    acceptance.mutable_accepted()->set_job_id("id\n\x1b[2J");
    stream->Write(acceptance);
    for (v1::ConvertRequest request; stream->Read(&request);) {
    }
    for (const v1::ConvertResponse& response : responses) stream->Write(response);
    return grpc::Status::OK;
  }

  // The server answers one call with each of `calls`.
  absl::Status ConvertWith(std::vector<Responses> calls, std::optional<v1::Verify> verify = {}) {
    calls_ = std::move(calls);
    next_call_ = 0;
    return Client({.address = absl::StrCat("127.0.0.1:", port_),
                   .retries = static_cast<int>(calls_.size()) - 1})
        .Convert({.input = sandbox_.Write("in", MatMulChain(1, 2).SerializeAsString()),
                  .output = sandbox_.Folder("out") / "m",
                  .verify = std::move(verify)})
        .status();
  }

  Sandbox sandbox_;
  std::vector<Responses> calls_;
  std::atomic<size_t> next_call_ = 0;
  int port_ = 0;
  const std::unique_ptr<grpc::Server> server_ =
      grpc::ServerBuilder()
          .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port_)
          .RegisterService(this)
          .BuildAndStart();
};

TEST_F(ClientTest, WritesNothingThatItDidNotAskFor) {
  const std::vector<std::pair<Responses, std::string>> answers = {
      {{List({{"m", 0}, {"../escape", 0}}), Report()}, "was not asked for"},
      {{List({{"m", 0}, {"m.data", 0}, {"m.data_1", 0}}), Report()}, "was not asked for"},
      {{List({{"m", 0}, {std::string(5000, 'n'), 0}}), Report()}, "too long"},
      {{List({}), Report()}, "does not begin with the model"},
      {{List({{"m", 3 * kGiB}})}, "larger than protobuf can read"},
      {{List({{"m", 1}, {"m.data", ~0ULL}})}, "`max_download_bytes`"},
      {{List({{"m", 2}}), Chunk("abc"), Report()}, "beyond the declared size"},
      {{List({{"m", 4}}), Chunk("abc"), Report()}, "3 of the 4 bytes"},
      {{Chunk("abc")}, "before the list"},
      {{List({{"m", 3}}), Copy(1, 0, 3), Report()}, "not in the input"},
      {{List({{"m", 3}}), Copy(0, ~0ULL, 3), Report()}, "not in the input"},
      {{List({{"m", 9999}}), Copy(0, 0, 9999), Report()}, "not in the input"},
      {{List({{"m", 3}}), Copy(0, 0, 4), Report()}, "beyond the declared size"},
      {{List({{"m", 0}}), List({{"m", 0}})}, "second list"},
      {{List({{"m", 3}}), Chunk("abc")}, "without an output or a report"},
      {{List({{"m", 3}}), Chunk("abc", 1), Report()}, "CRC32C"}};
  for (const auto& [responses, problem] : answers) {
    const absl::Status status = ConvertWith({responses});
    EXPECT_THAT(status.message(), ::testing::HasSubstr(problem));
    EXPECT_EQ(JobIdOf(status), R"(id\x0a\x1b[2J)");
    EXPECT_THAT(sandbox_.List("out"), ::testing::IsEmpty());
  }
}

TEST_F(ClientTest, WritesNothingIfTheReportLacksTheVerification) {
  EXPECT_THAT(ConvertWith({{List({{"m", 3}}), Chunk("abc"), Report()}}, v1::Verify()).message(),
              ::testing::HasSubstr("lacks the verification"));
  EXPECT_THAT(sandbox_.List("out"), ::testing::IsEmpty());
}

TEST_F(ClientTest, AsksAgainForADamagedDownloadAndKeepsNothingOfIt) {
  EXPECT_EQ(ConvertWith({{List({{"m", 9}}), Chunk("damaged", 1)},
                         {List({{"m", 5}}), Chunk("whole"), Report()}}),
            absl::OkStatus());
  EXPECT_EQ(sandbox_.Read("out/m"), "whole");
}

}  // namespace
}  // namespace onnxmill::client
