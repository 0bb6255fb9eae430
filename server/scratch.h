#pragma once

#include <cstdint>
#include <filesystem>
#include <utility>

#include "base/error.h"
#include "files/temp_folder.h"

namespace onnxmill {

// One job's part of the scratch space. It is gone when this object is.
class JobFolder {
 public:
  explicit JobFolder(TempFolder folder) : folder_(std::move(folder)) {}

  std::filesystem::path inputs() const { return folder_.path() / "in"; }
  std::filesystem::path outputs() const { return folder_.path() / "out"; }

  void RemoveInputs() const;

 private:
  TempFolder folder_;
};

// The folder where jobs keep their files. Threads may share it, and so may servers.
class Scratch {
 public:
  // Creates the folder if need be, and clears what killed servers left in it.
  static absl::StatusOr<Scratch> Open(const std::filesystem::path& folder);

  uint64_t free_at_start() const { return free_at_start_; }

  absl::StatusOr<JobFolder> CreateJobFolder() const;

 private:
  Scratch(std::filesystem::path folder, uint64_t free_bytes)
      : folder_(std::move(folder)), free_at_start_(free_bytes) {}

  std::filesystem::path folder_;
  uint64_t free_at_start_;
};

}  // namespace onnxmill
