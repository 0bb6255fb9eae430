#include "tests/e2e/raw_call.h"

#include <future>
#include <utility>

#include "grpcpp/generic/generic_stub.h"
#include "protocol/chunks.h"
#include "protocol/transport.h"

namespace onnxmill {
namespace {

std::shared_ptr<grpc::Channel> Connect(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);  // So that not reading soon blocks the server.
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

}  // namespace

v1::ConvertRequest StartMessage(uint64_t size, const std::vector<std::string>& data_names) {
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

v1::ConvertRequest ChunkMessage(uint64_t offset, std::string_view data, uint32_t file) {
  v1::ConvertRequest request;
  request.mutable_chunk()->set_file(file);
  request.mutable_chunk()->set_offset(offset);
  request.mutable_chunk()->set_data(data);
  return request;
}

std::string CallWithBytes(const std::string& address, const std::string& method,
                          const std::string& bytes) {
  const grpc::Slice slice(bytes);
  const grpc::ByteBuffer request(&slice, 1);
  grpc::ByteBuffer response;
  grpc::ClientContext context;
  grpc::GenericStub stub(Connect(address));
  std::promise<void> done;
  stub.UnaryCall(&context, method, {}, &request, &response,
                 [&](const grpc::Status&) { done.set_value(); });
  done.get_future().wait();
  grpc::Slice flat;
  return response.DumpToSingleSlice(&flat).ok() ? std::string(flat.begin(), flat.end()) : "";
}

RawCall::RawCall(const std::string& address)
    : stream_(v1::ConversionService::NewStub(Connect(address))->Convert(&context_)) {}

RawCall::~RawCall() {
  if (finished_) return;
  context_.TryCancel();
  Finish().IgnoreError();
}

bool RawCall::Start(uint64_t size) {
  v1::ConvertResponse response;
  return Write(StartMessage(size)) && Read(response) && response.has_accepted();
}

void RawCall::Upload(std::string_view model) {
  for (size_t at = 0; at < model.size(); at += kChunkBytes) {
    Write(ChunkMessage(at, model.substr(at, kChunkBytes)));
  }
  CloseHalf();
}

void RawCall::CloseHalf() {
  if (!std::exchange(closed_, true)) stream_->WritesDone();
}

absl::StatusOr<std::string> RawCall::Finish() {
  finished_ = true;
  std::string received;
  for (v1::ConvertResponse response; Read(response);) {
    received += std::string(response.chunk().data());
  }
  const grpc::Status status = stream_->Finish();
  if (status.ok()) return received;
  return ErrorFromPeer(static_cast<absl::StatusCode>(status.error_code()), Trailer(kReasonTrailer),
                       status.error_message());
}

std::string RawCall::Trailer(const char* name) const {
  const auto& trailers = context_.GetServerTrailingMetadata();
  const auto found = trailers.find(name);
  return found == trailers.end() ? "" : std::string(found->second.data(), found->second.size());
}

}  // namespace onnxmill
