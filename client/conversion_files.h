#pragma once

#include <filesystem>
#include <span>
#include <utility>
#include <vector>

#include "client/converter.h"
#include "files/model_files.h"
#include "files/staged_output.h"

namespace onnxmill::client {

// The caller's side of a job, wherever it runs: the files to read, and the place to write.
class ConversionFiles {
 public:
  // Fails at once on what can be known now: an input that is no model, a missing data file, an
  // output that cannot be written.
  static absl::StatusOr<ConversionFiles> Open(const Conversion& conversion);

  // The model, then its data files.
  const std::vector<ModelFile>& inputs() const { return inputs_; }
  const std::vector<ModelFile>& samples() const { return samples_; }
  const v1::OutputSettings& settings() const { return settings_.front(); }
  // Where the numbered output files go.
  const std::filesystem::path& staging_folder() const { return output_.folder(); }

  // Forgets the output of an earlier try. Fails if an input has changed since Open.
  absl::Status StartOver() const;

  // Refuses a list of outputs other than the models and the data files that the settings allow, and
  // one that would overwrite a file of the input.
  absl::Status CheckOutputs(std::span<const v1::File> files) const;

  // Puts the staged files in place, unless an input has changed meanwhile.
  absl::Status Commit(std::span<const v1::File> files) const;

 private:
  ConversionFiles(std::vector<ModelFile> inputs, std::vector<ModelFile> samples,
                  std::vector<v1::OutputSettings> settings, StagedOutput output)
      : inputs_(std::move(inputs)),
        samples_(std::move(samples)),
        settings_(std::move(settings)),
        output_(std::move(output)) {}

  std::vector<ModelFile> inputs_;
  std::vector<ModelFile> samples_;
  std::vector<v1::OutputSettings> settings_;  // Of each result.
  StagedOutput output_;
};

}  // namespace onnxmill::client
