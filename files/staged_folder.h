#pragma once

#include <filesystem>
#include <utility>
#include <vector>

#include "base/error.h"
#include "files/store.h"
#include "files/temp_folder.h"

namespace onnxmill {

// Makes a folder's files appear, with the folder and its parents, whole or not at all.
class StagedFolder {
 public:
  static absl::StatusOr<StagedFolder> Create(const std::filesystem::path& target);

  // Where to write the file that is to have this path in the target. Its folder is made.
  absl::StatusOr<std::filesystem::path> PlaceFor(const std::filesystem::path& name) const;

  // The files that have been written, each with its path in the target.
  absl::StatusOr<std::vector<WrittenFile>> Files() const;

  // Other files of the target stay. After an error, all is as it was.
  absl::Status Commit() const;

 private:
  StagedFolder(std::filesystem::path base, std::filesystem::path rest, TempFolder staging)
      : base_(std::move(base)), rest_(std::move(rest)), staging_(std::move(staging)) {}

  std::filesystem::path tree() const { return staging_.path() / "tree"; }

  std::filesystem::path base_;  // As much of the target's path as exists,
  std::filesystem::path rest_;  // and the rest of it.
  TempFolder staging_;
};

}  // namespace onnxmill
