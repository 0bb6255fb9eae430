#include "client/exchange.h"

#include <algorithm>
#include <utility>

#include "protocol/chunks.h"
#include "protocol/failed_report.h"
#include "protocol/message_parts.h"

namespace onnxmill::client {

absl::Status OutOfTurn(std::string_view what) {
  return Error(Reason::kInternal, "the server broke the protocol: ", what);
}

void Exchange::Add(std::span<const ModelFile> files, v1::FileRole first_role, v1::FileRole role,
                   v1::Part part) {
  for (const ModelFile& input : files) {
    v1::File& file = files_.emplace_back();
    file.set_name(input.name);
    file.set_size(input.stamp.size);
    file.set_role(&input == &files.front() ? first_role : role);
    file.set_part(part);
    paths_.push_back(input.path);
    if (files_.size() > transfer_.withheld.size()) continue;
    for (const ByteRange range : transfer_.withheld[files_.size() - 1]) {
      v1::Range& offer = *file.add_withheld();
      offer.set_offset(range.offset);
      offer.set_size(range.size);
    }
  }
}

absl::StatusOr<v1::Report> Exchange::Run(
    v1::Start start, absl::FunctionRef<absl::Status(const v1::ConvertResponse&)> receive) {
  start.set_takes_copies(transfer_.takes_copies);
  start.set_scratch_bytes(transfer_.scratch_bytes);
  stream_ = rpc_.stub().Convert(&rpc_.context());
  const absl::Status ours = Talk(start, receive);
  if (!ours.ok() && !stream_ended_) rpc_.context().TryCancel();
  for (v1::ConvertResponse unread; stream_->Read(&unread);) {
  }
  const absl::Status theirs = rpc_.Outcome(stream_->Finish());
  transfer_.scratch_bytes = std::max(transfer_.scratch_bytes, rpc_.scratch_bytes());
  // When the server ended the call, its status says why.
  if (stream_ended_ && !theirs.ok()) return report_ ? WithReport(theirs, *report_) : theirs;
  ABSL_RETURN_IF_ERROR(ours);
  if (!report_) return OutOfTurn("it ended without an output or a report.");
  report_->set_sent_bytes(transfer_.sent_bytes);
  report_->set_received_bytes(transfer_.received_bytes);
  return *std::move(report_);
}

absl::Status Exchange::Talk(const v1::Start& start,
                            absl::FunctionRef<absl::Status(const v1::ConvertResponse&)> receive) {
  ABSL_RETURN_IF_ERROR(Offer(start));
  v1::ConvertResponse response;
  while (!response.has_accepted()) {
    if (!stream_->Read(&response)) return StreamEnded();
    if (response.has_progress()) on_progress_(response.progress());
  }
  const v1::Accepted& accepted = response.accepted();
  rpc_.NoteJobId(accepted.job_id());
  if (accepted.task() != start.task() ||
      std::cmp_not_equal(accepted.variants(), start.variants_size())) {
    return OutOfTurn("it accepted another job than was asked for.");
  }
  if (!accepted.skip_withheld()) {
    for (v1::File& file : files_) file.clear_withheld();
  }
  ABSL_RETURN_IF_ERROR(Upload());
  for (uint64_t report_bytes = 0; stream_->Read(&response);) {
    if (response.has_progress()) on_progress_(response.progress());
    if (response.has_report()) {
      report_bytes += response.report().ByteSizeLong();
      if (report_bytes > kMaxReportBytes) return OutOfTurn("its report does not end.");
      AddReportPart(response.report(), report_ ? *report_ : report_.emplace());
    }
    ABSL_RETURN_IF_ERROR(receive(response));
  }
  stream_ended_ = true;
  return absl::OkStatus();
}

absl::Status Exchange::Offer(const v1::Start& start) {
  std::vector<v1::FileList> parts = SplitFileList(files_);
  v1::ConvertRequest request;
  *request.mutable_start() = start;
  *request.mutable_start()->mutable_files() = parts.front().files();
  request.mutable_start()->set_more_files(parts.front().more());
  ABSL_RETURN_IF_ERROR(Send(request));
  for (v1::FileList& part : std::span(parts).subspan(1)) {
    *request.mutable_more_files() = std::move(part);
    ABSL_RETURN_IF_ERROR(Send(request));
  }
  return absl::OkStatus();
}

absl::Status Exchange::Upload() {
  uint64_t total = TotalSize(files_);
  for (const v1::File& file : files_) {
    for (const v1::Range& range : file.withheld()) total -= range.size();
  }
  uint64_t done = 0;
  for (uint32_t i = 0; i < files_.size(); ++i) {
    ABSL_RETURN_IF_ERROR(SendChunks(i, files_[i], paths_[i], [&](v1::Chunk chunk) {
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

absl::Status Exchange::Send(const v1::ConvertRequest& request) {
  return stream_->Write(request) ? absl::OkStatus() : StreamEnded();
}

absl::Status Exchange::StreamEnded() {
  stream_ended_ = true;
  return OutOfTurn("it ended the call before it had the input.");
}

void Exchange::Show(v1::Stage stage, uint64_t done, uint64_t total) const {
  v1::Progress progress;
  progress.set_stage(stage);
  progress.set_bytes_done(done);
  progress.set_bytes_total(total);
  on_progress_(progress);
}

}  // namespace onnxmill::client
