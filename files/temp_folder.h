#pragma once

#include <filesystem>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "files/file.h"

namespace onnxmill {

// A private folder that is removed, with all that it holds, when this object goes. It is locked
// meanwhile, which tells it from a folder that a killed process left behind.
class TempFolder {
 public:
  // The folder's name is `prefix` and six random characters.
  static absl::StatusOr<TempFolder> Create(const std::filesystem::path& parent,
                                           std::string_view prefix);

  // One under $TMPDIR, where it first removes those that are abandoned.
  static absl::StatusOr<TempFolder> CreateInTmp(std::string_view prefix);

  // Removes the folders that Create(parent, prefix) made for processes that have since died.
  static void RemoveAbandoned(const std::filesystem::path& parent, std::string_view prefix);

  TempFolder(TempFolder&& other) noexcept
      : path_(std::exchange(other.path_, {})), lock_(std::move(other.lock_)) {}
  TempFolder& operator=(TempFolder&&) = delete;
  ~TempFolder();

  const std::filesystem::path& path() const { return path_; }

  // Leaves the folder on disk for good.
  void Keep();

 private:
  explicit TempFolder(std::filesystem::path path) : path_(std::move(path)) {}

  std::filesystem::path path_;
  Descriptor lock_;
};

}  // namespace onnxmill
