#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "client/converter.h"
#include "files/model_files.h"
#include "files/staged_folder.h"

namespace onnxmill::client {

// The files of a job's output folder, on a disk or in a store, until they all appear. Names are
// paths in that folder.
class FolderOutput {
 public:
  // Results go straight into a store, unless they are `read_again`. `job` must outlive the result.
  static absl::StatusOr<FolderOutput> Create(const Job& job, bool read_again);

  absl::StatusOr<std::filesystem::path> PlaceFor(const std::filesystem::path& name) const;
  // Has `one` write the result of that name here.
  absl::Status Direct(Job& one, const std::filesystem::path& name);

  bool Has(const std::filesystem::path& name) const;
  absl::Status Copy(const ModelFile& file);
  absl::Status Commit();

 private:
  explicit FolderOutput(const Job& job) : job_(&job) {}

  absl::Status Send(const std::filesystem::path& path, const std::filesystem::path& name);
  absl::Status CheckGoesOn() const;

  const Job* job_;
  std::optional<TempFolder> scratch_;
  std::optional<StagedFolder> staged_;  // In `scratch_`, if the target is in a store.
  std::vector<PendingOutput> pending_;
};

}  // namespace onnxmill::client
