// The floor for a conversion through a server: a gRPC stream that uploads a file, spools it, and
// downloads its first half. It has no checksum, no conversion and no worker, and copies no chunk.
//
//   bare-stream serve SPOOL_FILE
//   bare-stream send ADDRESS INPUT OUTPUT

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/process.h"
#include "grpcpp/grpcpp.h"
#include "onnxmill/v1/service.grpc.pb.h"
#include "protocol/chunks.h"
#include "protocol/transport.h"

namespace onnxmill {
namespace {

template <typename Message, typename Stream>
absl::Status Send(const File& file, uint64_t size, Stream& stream) {
  for (uint64_t offset = 0; offset < size; offset += kChunkBytes) {
    const size_t length = std::min(kChunkBytes, size - offset);
    auto buffer = std::make_unique_for_overwrite<char[]>(length);
    ABSL_RETURN_IF_ERROR(file.Read(offset, {buffer.get(), length}));
    const std::string_view data(buffer.get(), length);
    Message message;
    message.mutable_chunk()->set_data(
        absl::MakeCordFromExternal(data, [owner = std::move(buffer)] {}));
    if (!stream.Write(message)) return absl::AbortedError("the stream ended");
  }
  return absl::OkStatus();
}

template <typename Message, typename Stream>
absl::StatusOr<uint64_t> Receive(const File& file, Stream& stream) {
  uint64_t size = 0;
  for (Message message; stream.Read(&message); size += message.chunk().data().size()) {
    std::vector<std::string_view> pieces;
    for (const std::string_view piece : message.chunk().data().Chunks()) pieces.push_back(piece);
    ABSL_RETURN_IF_ERROR(file.Write(size, pieces));
  }
  return size;
}

class Echo final : public v1::ConversionService::Service {
 public:
  using Stream = grpc::ServerReaderWriter<v1::ConvertResponse, v1::ConvertRequest>;

  explicit Echo(std::filesystem::path spool) : spool_(std::move(spool)) {}

  grpc::Status Convert(grpc::ServerContext* /*context*/, Stream* stream) override {
    return Run(*stream).ok() ? grpc::Status::OK : grpc::Status::CANCELLED;
  }

 private:
  absl::Status Run(Stream& stream) const {
    ABSL_ASSIGN_OR_RETURN(const File file, File::Create(spool_, "spool"));
    std::filesystem::remove(spool_);
    ABSL_ASSIGN_OR_RETURN(const uint64_t size, Receive<v1::ConvertRequest>(file, stream));
    return Send<v1::ConvertResponse>(file, size / 2, stream);
  }

  std::filesystem::path spool_;
};

void Serve(const std::string& spool) {
  Echo service(spool);
  int port = 0;
  grpc::ServerBuilder builder;
  for (const auto& [name, value] : kConnectionSettings) builder.AddChannelArgument(name, value);
  const auto server =
      builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port)
          .RegisterService(&service)
          .BuildAndStart();
  std::cerr << R"({"event":"listening","address":"127.0.0.1:)" << port << "\"}\n";
  server->Wait();
}

absl::Status Call(const std::string& address, const std::string& from, const std::string& to) {
  ABSL_ASSIGN_OR_RETURN(const File input, File::Open(from, from));
  ABSL_ASSIGN_OR_RETURN(const File output, File::Create(to, to));
  grpc::ChannelArguments arguments;
  for (const auto& [name, value] : kConnectionSettings) arguments.SetInt(name, value);
  const auto stub = v1::ConversionService::NewStub(
      grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments));
  grpc::ClientContext context;
  const auto stream = stub->Convert(&context);
  ABSL_RETURN_IF_ERROR(Send<v1::ConvertRequest>(input, std::filesystem::file_size(from), *stream));
  stream->WritesDone();
  ABSL_RETURN_IF_ERROR(Receive<v1::ConvertResponse>(output, *stream).status());
  return stream->Finish().ok() ? absl::OkStatus() : absl::AbortedError("the call failed");
}

}  // namespace
}  // namespace onnxmill

int main(int argc, char** argv) {
  onnxmill::SetUpProcess();
  const std::vector<std::string> words(argv + 1, argv + argc);
  absl::Status status = absl::InvalidArgumentError("usage: serve SPOOL | send ADDRESS IN OUT");
  if (words.size() == 2 && words[0] == "serve") onnxmill::Serve(words[1]);
  if (words.size() == 4 && words[0] == "send") {
    status = onnxmill::Call(words[1], words[2], words[3]);
  }
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
