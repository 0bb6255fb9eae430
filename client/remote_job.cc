#include "client/remote_job.h"

#include <climits>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "client/delivery.h"
#include "client/local_copies.h"
#include "client/store_output.h"
#include "files/onnx_fields.h"
#include "protocol/chunks.h"
#include "protocol/failed_report.h"
#include "protocol/verification.h"

namespace onnxmill::client {
namespace {

constexpr size_t kMaxOutputFiles = 1'000'000;

class RemoteJob {
 public:
  RemoteJob(const Job& job, const JobFiles& files, Transfer& transfer, Rpc& rpc)
      : job_(job),
        files_(files),
        transfer_(transfer),
        copies_(files.inputs()),
        exchange_(transfer, rpc, job.on_progress),
        max_download_(rpc.options().max_download_bytes) {
    exchange_.Add(files.inputs(), v1::FILE_ROLE_MODEL, v1::FILE_ROLE_DATA);
    exchange_.Add(files.other(), v1::FILE_ROLE_OTHER_MODEL, v1::FILE_ROLE_OTHER_DATA);
    exchange_.Add(files.samples(), v1::FILE_ROLE_SAMPLE, v1::FILE_ROLE_SAMPLE);
    for (const auto& [part, list] : files.partners()) {
      exchange_.Add(list, v1::FILE_ROLE_PARTNER, v1::FILE_ROLE_PARTNER, part);
    }
    if (max_download_ > 0) return;
    max_download_ = 4 * kGiB;
    for (const auto* list : {&files.inputs(), &files.samples()}) {
      for (const ModelFile& file : *list) max_download_ += 16 * file.stamp.size;
    }
  }

  absl::StatusOr<JobResult> Run() && {
    JobResult result;
    ABSL_ASSIGN_OR_RETURN(
        result.report, exchange_.Run(files_.start(), std::bind_front(&RemoteJob::Receive, this)));
    if (job_.start.task() == v1::TASK_INSPECT &&
        (inspection_.empty() || !result.inspection.ParseFromString(inspection_))) {
      return OutOfTurn("it sent no inspection.");
    }
    if (job_.start.has_verify() && !result.report.has_verification()) {
      return OutOfTurn("its report lacks the verification that was asked for.");
    }
    ABSL_RETURN_IF_ERROR(files_.converts() ? Commit(result.report) : files_.CheckInputs());
    return result;
  }

 private:
  absl::Status Commit(v1::Report& report) {
    if (!receiver_) return OutOfTurn("it ended without an output or a report.");
    if (report.variants_size() != job_.start.variants_size()) {
      return OutOfTurn("its report has other variants than were asked for.");
    }
    ABSL_RETURN_IF_ERROR(BlameServer(receiver_->Finish()));
    if (job_.start.has_verify()) {
      const absl::Status verdict = CheckVerdicts(report, job_.start.verify());
      if (!verdict.ok()) return WithReport(verdict, report);
    }
    const auto watch = [&](uint64_t done) {
      exchange_.Show(v1::STAGE_DOWNLOADING, receiver_->bytes_received() + done, output_bytes_);
      if (job_.stop.stop_requested()) return Cancelled();
      return transfer_.deadline && Clock::now() > *transfer_.deadline ? TimedOut()
                                                                      : absl::OkStatus();
    };
    return Deliver(job_, files_, receiver_->files(), copies_, store_.get(), watch, report);
  }

  absl::Status Receive(const v1::ConvertResponse& response) {
    inspection_ += response.inspection();
    if (inspection_.size() > kMaxReportBytes) return OutOfTurn("its report does not end.");
    if (!files_.converts()) return absl::OkStatus();
    if (response.has_files()) return ReceiveList(response.files());
    if (response.has_chunk()) {
      if (!receiver_) return OutOfTurn("a chunk came before the list of files.");
      if (!response.chunk().has_copy() && !response.chunk().has_crc32c()) {
        return OutOfTurn("a chunk has no checksum.");
      }
      if (response.chunk().has_copy()) {
        ABSL_RETURN_IF_ERROR(BlameServer(copies_.Check(response.chunk())));
      }
      ABSL_RETURN_IF_ERROR(BlameServer(receiver_->Receive(response.chunk())));
      if (response.chunk().has_copy()) copies_.Add(response.chunk());
      transfer_.received_bytes += response.chunk().data().size();
      exchange_.Show(v1::STAGE_DOWNLOADING, receiver_->bytes_received(), output_bytes_);
    }
    return absl::OkStatus();
  }

  absl::Status ReceiveList(const v1::FileList& part) {
    if (receiver_) return OutOfTurn("it sent a second list of files.");
    for (const v1::File& file : part.files()) ABSL_RETURN_IF_ERROR(AddOutput(file));
    if (part.more()) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(files_.CheckOutputs(outputs_));
    if (files_.goes_to_a_store()) {
      store_ = std::make_shared<StoreOutput>(job_.target, files_.inputs(), job_.checksums);
      receiver_.emplace(std::move(outputs_), store_);
    } else {
      receiver_.emplace(std::move(outputs_), files_.staging_folder());
    }
    return absl::OkStatus();
  }

  absl::Status AddOutput(const v1::File& file) {
    if (outputs_.size() >= kMaxOutputFiles || file.name().size() > NAME_MAX) {
      return OutOfTurn("its list of files is too long.");
    }
    if (file.role() == v1::FILE_ROLE_MODEL && file.size() > kMaxMessageBytes) {
      return OutOfTurn("its model file is larger than protobuf can read.");
    }
    if (file.size() > max_download_ - output_bytes_) {
      return Error(Reason::kLimitExceeded, "the server wants to send more than ",
                   FormatSize(max_download_),
                   ".\nIf that is to be expected, raise `max_download_bytes`.");
    }
    output_bytes_ += file.size();
    outputs_.emplace_back(file).DiscardUnknownFields();
    outputs_.back().clear_withheld();
    return absl::OkStatus();
  }

  static absl::Status BlameServer(const absl::Status& status) {
    return HasReason(status, Reason::kProtocolMisuse) ? OutOfTurn(status.message()) : status;
  }

  const Job& job_;
  const JobFiles& files_;
  Transfer& transfer_;
  LocalCopies copies_;
  Exchange exchange_;
  uint64_t max_download_;
  std::vector<v1::File> outputs_;
  uint64_t output_bytes_ = 0;
  std::string inspection_;
  std::shared_ptr<StoreOutput> store_;
  std::optional<ChunkReceiver> receiver_;
};

}  // namespace

absl::StatusOr<JobResult> RunRemoteJob(const Job& job, const JobFiles& files, Transfer& transfer,
                                       Rpc& rpc) {
  return RemoteJob(job, files, transfer, rpc).Run();
}

}  // namespace onnxmill::client
