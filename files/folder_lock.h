#pragma once

#include <filesystem>
#include <utility>

#include "files/file.h"

namespace onnxmill {

// Keeps other jobs from committing to a folder, on any machine that mounts it. The lock is a file,
// which is there only for as long as this object is.
class FolderLock {
 public:
  // Waits for the holder, if there is one.
  static absl::StatusOr<FolderLock> Take(const std::filesystem::path& folder);

  FolderLock(FolderLock&& other) noexcept
      : path_(std::exchange(other.path_, {})), file_(std::move(other.file_)) {}
  FolderLock& operator=(FolderLock&&) = delete;
  ~FolderLock();

 private:
  FolderLock(std::filesystem::path path, Descriptor file)
      : path_(std::move(path)), file_(std::move(file)) {}

  std::filesystem::path path_;
  Descriptor file_;
};

}  // namespace onnxmill
