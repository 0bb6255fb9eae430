#include "client/folder_output.h"

#include <algorithm>
#include <utility>

#include "client/store_output.h"

namespace onnxmill::client {

absl::StatusOr<FolderOutput> FolderOutput::Create(const Job& job, bool read_again) {
  FolderOutput output(job);
  if (IsUrl(job.target)) {
    ABSL_RETURN_IF_ERROR(CheckStoreTakes(job.target / "model.onnx"));
    if (!read_again) return output;
    ABSL_ASSIGN_OR_RETURN(TempFolder scratch, TempFolder::CreateInTmp("onnxmill-results-"));
    output.scratch_.emplace(std::move(scratch));
  }
  ABSL_ASSIGN_OR_RETURN(
      StagedFolder staged,
      StagedFolder::Create(output.scratch_ ? output.scratch_->path() : job.target));
  output.staged_.emplace(std::move(staged));
  return output;
}

absl::StatusOr<std::filesystem::path> FolderOutput::PlaceFor(
    const std::filesystem::path& name) const {
  return staged_ ? staged_->PlaceFor(name) : job_->target / name;
}

absl::Status FolderOutput::Direct(Job& one, const std::filesystem::path& name) {
  ABSL_ASSIGN_OR_RETURN(one.target, PlaceFor(name));
  one.written = nullptr;
  one.pending = &pending_;
  return absl::OkStatus();
}

bool FolderOutput::Has(const std::filesystem::path& name) const {
  if (staged_) return StampOf(staged_->PlaceFor(name).value_or("")).ok();
  const std::string url = job_->target / name;
  return std::ranges::any_of(pending_, [&](const auto& it) { return it.file->url() == url; });
}

absl::Status FolderOutput::CheckGoesOn() const {
  return job_->stop.stop_requested() ? Cancelled() : absl::OkStatus();
}

absl::Status FolderOutput::Send(const std::filesystem::path& path,
                                const std::filesystem::path& name) {
  ABSL_ASSIGN_OR_RETURN(PendingOutput sent, SendToStore(path, job_->target / name,
                                                        [&](uint64_t) { return CheckGoesOn(); }));
  pending_.push_back(std::move(sent));
  return absl::OkStatus();
}

absl::Status FolderOutput::Copy(const ModelFile& file) {
  ABSL_RETURN_IF_ERROR(CheckGoesOn());
  if (IsUrl(job_->target)) return Send(file.path, file.name);
  ABSL_ASSIGN_OR_RETURN(const std::filesystem::path place, PlaceFor(file.name));
  return CopyToDisk(file.path, place, [&](uint64_t) { return CheckGoesOn(); });
}

absl::Status FolderOutput::Commit() {
  ABSL_ASSIGN_OR_RETURN(std::vector<WrittenFile> written,
                        staged_ ? staged_->Files() : std::vector<WrittenFile>());
  for (WrittenFile& file : written) {
    if (scratch_) ABSL_RETURN_IF_ERROR(Send(PlaceFor(file.path).value_or(""), file.path));
    file.path = job_->target / file.path;
  }
  ABSL_RETURN_IF_ERROR(CheckGoesOn());
  if (IsUrl(job_->target)) {
    ABSL_ASSIGN_OR_RETURN(Stores * stores, StoresFor(job_->target));
    ABSL_ASSIGN_OR_RETURN(written, stores->Commit(pending_));
  } else {
    ABSL_RETURN_IF_ERROR(staged_->Commit());
  }
  if (job_->written != nullptr) *job_->written = std::move(written);
  return absl::OkStatus();
}

}  // namespace onnxmill::client
