#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "base/error.h"
#include "files/file.h"

namespace onnxmill {

// A file that payloads read from. Threads may share it.
class Source {
 public:
  // Holds its descriptor.
  explicit Source(File file) : name_(file.name()), file_(std::move(file)) {}
  // Opens the file for each use: a model may have more files than a process may have descriptors.
  Source(std::filesystem::path path, std::string name)
      : name_(std::move(name)), path_(std::move(path)) {}

  absl::Status Use(absl::FunctionRef<absl::Status(const File&)> action) const {
    if (file_) return action(*file_);
    ABSL_ASSIGN_OR_RETURN(const File file, File::Open(path_, name_));
    return action(file);
  }

 private:
  std::string name_;
  std::filesystem::path path_;
  std::optional<File> file_;
};

}  // namespace onnxmill
