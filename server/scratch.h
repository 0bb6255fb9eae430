#pragma once

#include <cstdint>
#include <filesystem>
#include <utility>

#include "base/error.h"
#include "passes/wire/temp_folder.h"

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

  // Refuses a job whose input does not fit.
  absl::StatusOr<JobFolder> Admit(uint64_t input_bytes) const;

 private:
  explicit Scratch(std::filesystem::path folder) : folder_(std::move(folder)) {}

  std::filesystem::path folder_;
};

}  // namespace onnxmill
