#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "client/job_files.h"
#include "files/temp_folder.h"
#include "onnxmill/worker/v1/worker.pb.h"

namespace onnxmill::cli {

// A worker reads only files on a disk, so those in a store are copied to $TMPDIR for it.
class StagedInputs {
 public:
  // Gives `work` its files. Of the model's own, what is `withheld` is not fetched. Samples and
  // partners are kept for the next job.
  absl::Status Stage(const client::Job& job, const client::JobFiles& files,
                     std::span<const std::vector<ByteRange>> withheld, worker::v1::Job& work);

 private:
  struct Wanted {
    const ModelFile* file;
    worker::v1::InputFile* entry;
    std::span<const ByteRange> withheld;
    bool is_kept;
  };

  absl::Status Prepare(uint64_t bytes);
  absl::Status Fetch(const Wanted& it, absl::FunctionRef<absl::Status(uint64_t)> on_piece);

  std::optional<TempFolder> folder_;
  size_t count_ = 0;
  std::map<std::filesystem::path, std::filesystem::path> kept_;  // By their URLs.
  std::vector<std::filesystem::path> used_once_;
};

}  // namespace onnxmill::cli
