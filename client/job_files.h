#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/converter.h"
#include "files/model_files.h"
#include "files/staged_output.h"

namespace onnxmill::client {

// The caller's side of a job, wherever it runs: the files to read, and the place to write.
class JobFiles {
 public:
  // Fails at once on what can be known now: an input that is no model, a missing data file, an
  // output that cannot be written.
  static absl::StatusOr<JobFiles> Open(const Job& job);

  // The job's own, with the names of the output.
  const v1::Start& start() const { return start_; }
  bool converts() const { return !settings_.empty(); }
  bool goes_to_a_store() const { return converts() && IsUrl(target_); }

  // The model, then its data files.
  const std::vector<ModelFile>& inputs() const { return inputs_; }
  // The same, of the model that TASK_COMPARE judges.
  const std::vector<ModelFile>& other() const { return other_; }
  const std::vector<ModelFile>& samples() const { return samples_; }
  const std::map<v1::Part, std::vector<ModelFile>>& partners() const { return partners_; }

  // Fails if any of those has changed since Open.
  absl::Status CheckInputs() const;
  // Adds what the user should know about the files that were found.
  void AddWarnings(v1::Report& report) const;

  // The rest is for a conversion.

  // Where the numbered files go, of an output on a disk.
  const std::filesystem::path& staging_folder() const { return output_->folder(); }
  // Forgets the output of an earlier try.
  absl::Status ClearStaging() const;

  // Refuses a list of outputs other than the models and the data files that the settings allow, and
  // one that would overwrite a file of the input.
  absl::Status CheckOutputs(std::span<const v1::File> files) const;

  // Puts the staged files in place, unless an input has changed meanwhile.
  absl::Status Commit(std::span<const v1::File> files, const Job& job) const;
  absl::Status Commit(std::vector<PendingOutput> files, const Job& job) const;

 private:
  absl::Status OpenOutput(const std::filesystem::path& target);
  std::filesystem::path PathOf(const std::string& name) const {
    return target_.parent_path() / name;
  }

  v1::Start start_;
  std::filesystem::path target_;
  std::vector<ModelFile> inputs_;
  std::vector<ModelFile> other_;
  std::vector<ModelFile> samples_;
  std::map<v1::Part, std::vector<ModelFile>> partners_;
  std::optional<std::string> warning_;
  std::vector<v1::OutputSettings> settings_;  // Of each result.
  std::optional<StagedOutput> output_;
};

}  // namespace onnxmill::client
