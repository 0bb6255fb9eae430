// A store renames nothing, so several files cannot appear at once. Under a lease on their folders,
// the old models go first, then the other files arrive, and then the new models. Each write is
// conditional, so a job that has lost its lease without knowing it overwrites nothing of another's.
// Where conditions are ignored, no job loses its lease.

#include "stores/commit.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <ranges>
#include <set>
#include <string>

#include "base/parallel.h"
#include "base/text.h"
#include "files/folder_files.h"
#include "files/location.h"
#include "files/neighbours.h"
#include "files/scanner.h"
#include "stores/bucket_errors.h"
#include "stores/lease.h"
#include "stores/object.h"
#include "stores/upload.h"

namespace onnxmill::stores {
namespace {

constexpr int kRequestsAtOnce = 8;

bool IsNoModel(const absl::Status& status) {
  return HasReason(status, Reason::kNotAModel) || HasReason(status, Reason::kTruncatedModel) ||
         HasReason(status, Reason::kInvalidModel);
}

class Commit {
 public:
  explicit Commit(std::span<const PendingOutput> files) {
    for (const PendingOutput& it : files) {
      (it.is_model ? models_ : others_).push_back(static_cast<Upload*>(it.file.get()));
      before_[it.file->url()];
    }
    buckets_ = &static_cast<Upload*>(files.front().file.get())->buckets();
  }

  absl::StatusOr<std::vector<WrittenFile>> Run() && {
    for (Upload* model : models_) ABSL_RETURN_IF_ERROR(model->CompleteDraft());
    std::set<std::string> folders;  // In one order for all jobs, so that none waits in a circle.
    for (const Upload* model : models_) folders.insert(PrefixOf(model->url()));
    for (const std::string& folder : folders) {
      ABSL_ASSIGN_OR_RETURN(leases_.emplace_back(), Lease::Take(*buckets_, folder));
    }
    ABSL_RETURN_IF_ERROR(LookAtWhatIsThere());
    for (const std::string& folder : folders) ABSL_RETURN_IF_ERROR(CheckSparesNeighboursIn(folder));
    for (const Upload* model : models_) {
      if (Replaces(model->url()) && !model->is_a_draft()) return WasWrittenMeanwhile(model->url());
    }
    buckets_->set_is_committing(true);
    const absl::Status status = Replace();
    buckets_->set_is_committing(false);
    if (status.ok()) return std::move(written_);
    return has_taken_away_
               ? WithContext(status,
                             "the earlier model was taken away, and the new one is not in place")
               : status;
  }

 private:
  absl::Status CheckLeases() {
    for (const std::unique_ptr<Lease>& it : leases_) ABSL_RETURN_IF_ERROR(it->Check());
    return absl::OkStatus();
  }

  absl::Status LookAtWhatIsThere() {
    std::vector<std::pair<const std::string, std::string>*> entries;
    entries.reserve(before_.size());
    for (auto& it : before_) entries.push_back(&it);
    return ParallelFor(kRequestsAtOnce, entries.size(), [&](size_t i) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(entries[i]->second, buckets_->ETagOf(entries[i]->first));
      return absl::OkStatus();
    });
  }

  bool Replaces(const std::string& url) const {
    const auto found = before_.find(url);
    return found != before_.end() && !found->second.empty();
  }

  // A model that was copied to another name still names its old data file.
  absl::Status CheckSparesNeighboursIn(const std::string& folder) {
    if (std::ranges::none_of(others_, [&](const Upload* it) { return Replaces(it->url()); })) {
      return absl::OkStatus();
    }
    ABSL_ASSIGN_OR_RETURN(const std::vector<FileStamp> files,
                          buckets_->List(folder, /*is_deep=*/false));
    std::atomic<int64_t> no_room = 0;
    for (const FileStamp& file : files) {
      if (!IsModelName(file.url) || before_.contains(file.url)) continue;
      const auto locations = ListExternalLocations(Object(file, *buckets_, no_room));
      if (IsNoModel(locations.status())) continue;
      if (!locations.ok()) {
        return WithContext(locations.status(),
                           "a model beside the output may need a file that would be replaced");
      }
      for (const std::string& location : *locations) {
        if (Replaces(folder + NormalizeLocation(location).value_or(""))) {
          return WouldHarmNeighbour(location, file.url);
        }
      }
    }
    return absl::OkStatus();
  }

  absl::Status Replace() {
    for (const Upload* model : models_) {
      if (!Replaces(model->url())) continue;
      ABSL_RETURN_IF_ERROR(CheckLeases());
      ABSL_RETURN_IF_ERROR(buckets_->Delete(model->url()));
      has_taken_away_ = true;
    }
    written_.resize(others_.size());
    ABSL_RETURN_IF_ERROR(
        ParallelFor(kRequestsAtOnce, others_.size(), [&](size_t i) -> absl::Status {
          ABSL_RETURN_IF_ERROR(CheckLeases());
          ABSL_ASSIGN_OR_RETURN(written_[i], others_[i]->Complete(before_.at(others_[i]->url())));
          // With versions, S3 shows the upload that began last, not the one that ended last.
          ABSL_ASSIGN_OR_RETURN(const std::string shown, buckets_->ETagOf(others_[i]->url()));
          return shown == written_[i].stamp.version ? absl::OkStatus()
                                                    : WasWrittenMeanwhile(others_[i]->url());
        }));
    for (Upload* model : std::views::reverse(models_)) {
      absl::StatusOr<WrittenFile> written = PutInPlace(*model);
      if (!written.ok()) return KeepingDrafts(written.status());
      written_.push_back(*std::move(written));
    }
    return absl::OkStatus();
  }

  // A model that has appeared meanwhile does not belong with our weights.
  absl::StatusOr<WrittenFile> PutInPlace(Upload& model) {
    const auto check = [this] { return CheckLeases(); };
    absl::StatusOr<WrittenFile> written = model.Complete("", check);
    if (!HasReason(written.status(), Reason::kInputChanged)) return written;
    ABSL_RETURN_IF_ERROR(CheckLeases());
    ABSL_RETURN_IF_ERROR(buckets_->Delete(model.url()));
    return model.Complete("", check);
  }

  // They are all that is left of those models, unless another job has taken over.
  absl::Status KeepingDrafts(absl::Status error) {
    if (HasReason(error, Reason::kInputChanged)) return error;
    const size_t in_place = written_.size() - others_.size();
    for (Upload* model : std::span(models_).first(models_.size() - in_place)) {
      if (!model->is_a_draft()) continue;
      error = WithContext(
          error, absl::StrCat("copy ", Quote(model->KeepDraft()), " to ", Quote(model->url())));
    }
    return error;
  }

  Buckets* buckets_;
  std::vector<Upload*> models_;
  std::vector<Upload*> others_;
  std::map<std::string, std::string> before_;  // The ETag at each URL, or nothing.
  std::vector<std::unique_ptr<Lease>> leases_;
  std::vector<WrittenFile> written_;
  bool has_taken_away_ = false;
};

}  // namespace

absl::StatusOr<std::vector<WrittenFile>> CommitUploads(std::span<const PendingOutput> files) {
  if (files.size() > 1) return Commit(files).Run();
  ABSL_ASSIGN_OR_RETURN(WrittenFile written,
                        static_cast<Upload&>(*files.front().file).Complete(std::nullopt));
  return std::vector{std::move(written)};
}

}  // namespace onnxmill::stores
