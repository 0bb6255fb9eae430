#include "client/remote_job.h"

#include <climits>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "client/local_copies.h"
#include "files/onnx_fields.h"
#include "protocol/chunks.h"
#include "protocol/failed_report.h"
#include "protocol/message_parts.h"
#include "protocol/verification.h"

namespace onnxmill::client {
namespace {

// Many times what a model with a million tensors needs.
constexpr uint64_t kMaxReportBytes = 256 * kMiB;
constexpr size_t kMaxOutputFiles = 1'000'000;

absl::Status OutOfTurn(std::string_view what) {
  return Error(Reason::kInternal, "the server broke the protocol: ", what);
}

class RemoteJob {
 public:
  RemoteJob(const Conversion& conversion, const ConversionFiles& files, Transfer& transfer,
            Rpc& rpc)
      : conversion_(conversion),
        files_(files),
        transfer_(transfer),
        copies_(files.inputs()),
        rpc_(rpc),
        stream_(rpc.stub().Convert(&rpc.context())) {
    for (const ModelFile& input : files.inputs()) {
      AddInput(input, inputs_.empty() ? v1::FILE_ROLE_MODEL : v1::FILE_ROLE_DATA);
    }
    for (const ModelFile& sample : files.samples()) AddInput(sample, v1::FILE_ROLE_SAMPLE);
    if (max_download_ == 0) max_download_ = (16 * TotalSize(inputs_)) + (4 * kGiB);
  }

  absl::StatusOr<v1::Report> Run() && {
    const absl::Status ours = Exchange();
    if (!ours.ok() && !stream_ended_) rpc_.context().TryCancel();
    for (v1::ConvertResponse unread; stream_->Read(&unread);) {
    }
    const absl::Status theirs = rpc_.Outcome(stream_->Finish());
    transfer_.scratch_bytes = std::max(transfer_.scratch_bytes, rpc_.scratch_bytes());
    // When the server ended the call, its status says why.
    if (stream_ended_ && !theirs.ok()) return report_ ? WithReport(theirs, *report_) : theirs;
    ABSL_RETURN_IF_ERROR(ours);

    if (!receiver_ || !report_) return OutOfTurn("it ended without an output or a report.");
    ABSL_RETURN_IF_ERROR(BlameServer(receiver_->Finish()));
    ABSL_RETURN_IF_ERROR(CheckVerification());
    ABSL_RETURN_IF_ERROR(
        copies_.Run(receiver_->files(), files_.staging_folder(), [&](uint64_t done) {
          Show(v1::STAGE_DOWNLOADING, receiver_->bytes_received() + done, output_bytes_);
          if (conversion_.stop.stop_requested()) return Cancelled();
          return transfer_.deadline && Clock::now() > *transfer_.deadline ? TimedOut()
                                                                          : absl::OkStatus();
        }));
    if (conversion_.stop.stop_requested()) return Cancelled();
    ABSL_RETURN_IF_ERROR(files_.Commit(receiver_->files()));
    report_->set_sent_bytes(transfer_.sent_bytes);
    report_->set_received_bytes(transfer_.received_bytes);
    return *std::move(report_);
  }

 private:
  void AddInput(const ModelFile& input, v1::FileRole role) {
    v1::File& file = inputs_.emplace_back();
    file.set_name(input.name);
    file.set_size(input.stamp.size);
    file.set_role(role);
    paths_.push_back(input.path);
    if (inputs_.size() > transfer_.withheld.size()) return;
    for (const ByteRange range : transfer_.withheld[inputs_.size() - 1]) {
      v1::Range& offer = *file.add_withheld();
      offer.set_offset(range.offset);
      offer.set_size(range.size);
    }
  }

  // A server that predates verification, or a limit, ignores the request for it.
  absl::Status CheckVerification() {
    if (!conversion_.verify) return absl::OkStatus();
    if (!report_->has_verification() || IsTooOldFor(report_->verification(), *conversion_.verify)) {
      report_->mutable_verification()->set_verdict(v1::VERDICT_NOT_VERIFIED);
      report_->mutable_verification()->set_reason("the server is too old to verify as asked.");
      report_->add_warnings("not verified: " + report_->verification().reason());
    }
    const absl::Status verdict = CheckVerdict(report_->verification(), *conversion_.verify);
    return verdict.ok() ? verdict : WithReport(verdict, *report_);
  }

  absl::Status Exchange() {
    ABSL_RETURN_IF_ERROR(Offer());
    v1::ConvertResponse response;
    while (!response.has_accepted()) {
      if (!stream_->Read(&response)) return StreamEnded();
      if (response.has_progress()) conversion_.on_progress(response.progress());
    }
    rpc_.NoteJobId(response.accepted().job_id());
    if (!response.accepted().skip_withheld()) {
      for (v1::File& file : inputs_) file.clear_withheld();
    }
    ABSL_RETURN_IF_ERROR(Upload());
    while (stream_->Read(&response)) ABSL_RETURN_IF_ERROR(Receive(response));
    stream_ended_ = true;
    return absl::OkStatus();
  }

  absl::Status Offer() {
    std::vector<v1::FileList> parts = SplitFileList(inputs_);
    v1::ConvertRequest request;
    v1::Start& start = *request.mutable_start();
    *start.mutable_passes() = conversion_.passes;
    *start.mutable_output() = files_.settings();
    start.set_takes_copies(!rpc_.options().send_all);
    start.set_scratch_bytes(transfer_.scratch_bytes);
    *start.mutable_trials() = conversion_.trials;
    if (conversion_.verify) *start.mutable_verify() = *conversion_.verify;
    *start.mutable_files() = parts.front().files();
    start.set_more_files(parts.front().more());
    ABSL_RETURN_IF_ERROR(Send(request));
    for (v1::FileList& part : std::span(parts).subspan(1)) {
      *request.mutable_more_files() = std::move(part);
      ABSL_RETURN_IF_ERROR(Send(request));
    }
    return absl::OkStatus();
  }

  absl::Status Upload() {
    uint64_t total = TotalSize(inputs_);
    for (const v1::File& file : inputs_) {
      for (const v1::Range& range : file.withheld()) total -= range.size();
    }
    uint64_t done = 0;
    for (uint32_t i = 0; i < inputs_.size(); ++i) {
      ABSL_RETURN_IF_ERROR(SendChunks(i, inputs_[i], paths_[i], [&](v1::Chunk chunk) {
        Show(v1::STAGE_UPLOADING, done, total);
        done += chunk.data().size();
        transfer_.sent_bytes += chunk.data().size();
        v1::ConvertRequest request;
        *request.mutable_chunk() = std::move(chunk);
        return Send(request);
      }));
    }
    Show(v1::STAGE_UPLOADING, done, total);
    return stream_->WritesDone() ? absl::OkStatus() : StreamEnded();
  }

  absl::Status Receive(const v1::ConvertResponse& response) {
    if (response.has_progress()) conversion_.on_progress(response.progress());
    if (response.has_files()) return ReceiveList(response.files());
    if (response.has_chunk()) {
      if (!receiver_) return OutOfTurn("a chunk came before the list of files.");
      ABSL_RETURN_IF_ERROR(BlameServer(receiver_->Receive(response.chunk())));
      if (response.chunk().has_copy()) {
        ABSL_RETURN_IF_ERROR(BlameServer(copies_.Add(response.chunk())));
      }
      transfer_.received_bytes += response.chunk().data().size();
      Show(v1::STAGE_DOWNLOADING, receiver_->bytes_received(), output_bytes_);
    }
    if (response.has_report()) {
      report_bytes_ += response.report().ByteSizeLong();
      if (report_bytes_ > kMaxReportBytes) return OutOfTurn("its report does not end.");
      (report_ ? *report_ : report_.emplace()).MergeFrom(response.report());
    }
    return absl::OkStatus();
  }

  absl::Status ReceiveList(const v1::FileList& part) {
    if (receiver_) return OutOfTurn("it sent a second list of files.");
    for (const v1::File& file : part.files()) ABSL_RETURN_IF_ERROR(AddOutput(file));
    if (part.more()) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(files_.CheckOutputs(outputs_));
    receiver_.emplace(std::move(outputs_), files_.staging_folder());
    return absl::OkStatus();
  }

  absl::Status AddOutput(const v1::File& file) {
    if (outputs_.size() >= kMaxOutputFiles || file.name().size() > NAME_MAX) {
      return OutOfTurn("its list of files is too long.");
    }
    if (outputs_.empty() && file.size() > kMaxMessageBytes) {
      return OutOfTurn("its model file is larger than protobuf can read.");
    }
    if (file.size() > max_download_ - output_bytes_) {
      return Error(Reason::kLimitExceeded, "the server wants to send more than ",
                   FormatSize(max_download_),
                   ".\nIf that is to be expected, raise --max-download.");
    }
    output_bytes_ += file.size();
    outputs_.emplace_back(file).DiscardUnknownFields();
    outputs_.back().clear_withheld();
    return absl::OkStatus();
  }

  static absl::Status BlameServer(const absl::Status& status) {
    return HasReason(status, Reason::kProtocolMisuse) ? OutOfTurn(status.message()) : status;
  }

  absl::Status Send(const v1::ConvertRequest& request) {
    return stream_->Write(request) ? absl::OkStatus() : StreamEnded();
  }

  absl::Status StreamEnded() {
    stream_ended_ = true;
    return OutOfTurn("it ended the call before it had the input.");
  }

  void Show(v1::Stage stage, uint64_t done, uint64_t total) const {
    v1::Progress progress;
    progress.set_stage(stage);
    progress.set_bytes_done(done);
    progress.set_bytes_total(total);
    conversion_.on_progress(progress);
  }

  const Conversion& conversion_;
  const ConversionFiles& files_;
  Transfer& transfer_;
  LocalCopies copies_;
  Rpc& rpc_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::ConvertRequest, v1::ConvertResponse>> stream_;
  bool stream_ended_ = false;
  std::vector<v1::File> inputs_;
  std::vector<std::filesystem::path> paths_;
  std::vector<v1::File> outputs_;
  uint64_t max_download_ = rpc_.options().max_download_bytes;
  uint64_t output_bytes_ = 0;
  uint64_t report_bytes_ = 0;
  std::optional<ChunkReceiver> receiver_;
  std::optional<v1::Report> report_;
};

}  // namespace

absl::StatusOr<v1::Report> RunRemoteJob(const Conversion& conversion, const ConversionFiles& files,
                                        Transfer& transfer, Rpc& rpc) {
  return RemoteJob(conversion, files, transfer, rpc).Run();
}

}  // namespace onnxmill::client
