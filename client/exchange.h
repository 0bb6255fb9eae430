#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "client/rpc.h"
#include "files/byte_range.h"
#include "files/model_files.h"

namespace onnxmill::client {

// What the calls of one job share.
struct Transfer {
  // What to offer to leave out of each input file; or nothing.
  std::vector<std::vector<ByteRange>> withheld;
  bool takes_copies = false;
  std::optional<Clock::time_point> deadline;
  uint64_t sent_bytes = 0;
  uint64_t received_bytes = 0;
  uint64_t scratch_bytes = 0;  // What an earlier try turned out to need.
};

// Many times what a model with a million tensors needs.
inline constexpr uint64_t kMaxReportBytes = 256 * kMiB;

absl::Status OutOfTurn(std::string_view what);

// The stream of one Convert call, whatever its task: it uploads, and gathers the report.
class Exchange {
 public:
  Exchange(Transfer& transfer, Rpc& rpc, std::function<void(const v1::Progress&)> on_progress)
      : transfer_(transfer), rpc_(rpc), on_progress_(std::move(on_progress)) {}

  // Lists files for the upload: the first as `first_role`, and the others as `role`.
  void Add(std::span<const ModelFile> files, v1::FileRole first_role, v1::FileRole role,
           v1::Part part = v1::PART_UNSPECIFIED);

  // `start` has no files. `receive` gets every response that follows the upload.
  absl::StatusOr<v1::Report> Run(
      v1::Start start, absl::FunctionRef<absl::Status(const v1::ConvertResponse&)> receive);

  void Show(v1::Stage stage, uint64_t done, uint64_t total) const;

 private:
  absl::Status Talk(const v1::Start& start,
                    absl::FunctionRef<absl::Status(const v1::ConvertResponse&)> receive);
  absl::Status Offer(const v1::Start& start);
  absl::Status Upload();
  absl::Status Send(const v1::ConvertRequest& request);
  absl::Status StreamEnded();

  Transfer& transfer_;
  Rpc& rpc_;
  std::function<void(const v1::Progress&)> on_progress_;
  std::vector<v1::File> files_;
  std::vector<std::filesystem::path> paths_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::ConvertRequest, v1::ConvertResponse>> stream_;
  bool stream_ended_ = false;
  std::optional<v1::Report> report_;
};

}  // namespace onnxmill::client
