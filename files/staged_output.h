#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "files/store.h"
#include "files/temp_folder.h"

namespace onnxmill {

// Files that travel or wait are named by their place in the job's list: "0" is the model. So a name
// that came from elsewhere becomes a path only in StagedOutput::Commit.
std::filesystem::path NumberedFile(const std::filesystem::path& folder, size_t index);

struct OutputName {
  std::string name;
  bool is_model;
};

struct Move {
  std::filesystem::path from;
  std::filesystem::path to;
};

// A hidden folder in `folder`, from which files can be renamed into place.
absl::StatusOr<TempFolder> CreateStaging(const std::filesystem::path& folder);

// Makes every move in order, or none. Each goes to a place in `folder` or below it. A file that
// replaces none gets the access of the file `main`, if that is replaced.
absl::Status MoveIntoPlace(std::span<const Move> arrivals, const std::filesystem::path& folder,
                           const std::filesystem::path& main);

// Makes a model and its data files appear whole or not at all. They are written into a hidden
// folder beside the target, which goes away with this object.
class StagedOutput {
 public:
  static absl::StatusOr<StagedOutput> Create(const std::filesystem::path& target);

  // Where to write the numbered files.
  const std::filesystem::path& folder() const { return staging_.path(); }

  std::filesystem::path target_folder() const;

  // Gives file N the name N, beside the target. The first is the main model, which appears last. On
  // an error, what was there before is still there. Commits to one folder exclude each other, and a
  // file that is replaced passes on its mode, its ACL and its owner.
  absl::StatusOr<std::vector<WrittenFile>> Commit(std::span<const OutputName> names) const;

 private:
  StagedOutput(std::filesystem::path target, TempFolder staging)
      : target_(std::move(target)), staging_(std::move(staging)) {}

  std::filesystem::path target_;
  TempFolder staging_;
};

}  // namespace onnxmill
