// A client's half of a call: messages, each after one byte of length. Whatever they say, the job's
// folder holds nothing but numbered files of no more than the declared sizes.

#include <optional>

#include "absl/log/globals.h"
#include "files/staged_output.h"
#include "protocol/chunks.h"
#include "server/job_request.h"
#include "tests/fuzz/fuzzing.h"

namespace onnxmill {
namespace {

absl::Status Receive(std::string_view stream, JobRequest& request,
                     const std::filesystem::path& folder) {
  std::optional<ChunkReceiver> receiver;
  for (v1::ConvertRequest message; !stream.empty();) {
    const std::string_view bytes = stream.substr(1, static_cast<uint8_t>(stream.front()));
    stream.remove_prefix(1 + bytes.size());
    if (!message.ParseFromString(bytes)) break;
    ABSL_RETURN_IF_ERROR(receiver ? receiver->Receive(message.chunk()) : request.Add(message));
    if (!receiver && request.is_complete()) receiver.emplace(request.files(), folder);
  }
  return receiver ? receiver->Finish() : Error(Reason::kProtocolMisuse, "no list of files.");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);  // Protobuf reports each bad string.
  v1::Capabilities capabilities = SmallCatalogue();
  capabilities.mutable_limits()->set_max_files(8);
  capabilities.mutable_limits()->set_max_upload_bytes(64 * kKiB);
  capabilities.mutable_limits()->set_max_passes(4);
  JobRequest request(capabilities);
  const TempFolder temporary = NewFolder();
  const std::filesystem::path folder = temporary.path() / "in";
  std::filesystem::create_directory(folder);

  const absl::Status status = Receive(AsText(data, size), request, folder);
  CheckRefusal(status);
  for (size_t i = 0; i < request.files().size(); ++i) {
    const absl::StatusOr<FileStamp> stamp = StampOf(NumberedFile(folder, i));
    ABSL_CHECK(stamp.ok() ? stamp->size == request.files()[i].size() : !status.ok());
    std::filesystem::remove(NumberedFile(folder, i));
  }
  ABSL_CHECK(std::filesystem::is_empty(folder));
  if (status.ok()) {
    const std::string job = request.ToJob(folder, folder).SerializeAsString();
    ABSL_CHECK(worker::v1::Job().ParseFromString(job));
  }
  return 0;
}

}  // namespace onnxmill
