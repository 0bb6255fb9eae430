#include "files/folder_files.h"

#include <algorithm>
#include <system_error>

#include "absl/strings/match.h"
#include "base/text.h"
#include "files/file.h"
#include "files/store.h"

namespace onnxmill {
namespace {

// It ends a loop of links too.
constexpr int kMostDepth = 16;
constexpr size_t kMostFolderFiles = 100'000;

absl::Status AddFilesOf(const std::filesystem::path& root, const std::filesystem::path& within,
                        const std::filesystem::path& skipped,
                        std::vector<std::filesystem::path>& files) {
  if (std::distance(within.begin(), within.end()) > kMostDepth || files.size() > kMostFolderFiles) {
    return Error(Reason::kLimitExceeded, Quote(root.native()), " has more than ", kMostFolderFiles,
                 " files or ", kMostDepth, " levels of folders.\nName the folder of one export.");
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::filesystem::path> entries,
                        ListFolder(root / within));
  for (const std::filesystem::path& entry : entries) {
    if (entry.filename().native().starts_with('.') || IsSameFolder(entry, skipped)) continue;
    if (IsFolder(entry)) {
      if (PathWithin(root, entry).empty()) {
        return Error(
            Reason::kBadLocation, Quote(entry.native()),
            " is a link to a folder elsewhere.\nRemove the link, or name that folder itself.");
      }
      ABSL_RETURN_IF_ERROR(AddFilesOf(root, within / entry.filename(), skipped, files));
    } else {
      files.push_back(within / entry.filename());
    }
  }
  return absl::OkStatus();
}

}  // namespace

bool IsModelName(const std::filesystem::path& path) {
  return absl::EndsWithIgnoreCase(path.native(), ".onnx");
}

bool IsSameFolder(const std::filesystem::path& a, const std::filesystem::path& b) {
  std::error_code ignored;
  return IsUrl(a) ? PathWithin(a, b) == "." : equivalent(a, b, ignored);
}

absl::StatusOr<std::vector<std::filesystem::path>> ListFolder(const std::filesystem::path& folder) {
  if (IsUrl(folder)) {
    ABSL_ASSIGN_OR_RETURN(Stores * stores, StoresFor(folder));
    return stores->List(folder);
  }
  std::error_code error;
  std::vector<std::filesystem::path> entries;
  for (std::filesystem::directory_iterator it(folder, error), end; it != end; it.increment(error)) {
    entries.push_back(it->path());
  }
  if (error) return FileError(error.value(), "list the files in", folder.native());
  std::ranges::sort(entries);
  return entries;
}

absl::Status RemoveFilesBeginningWith(const std::filesystem::path& prefix) {
  const std::filesystem::path folder = prefix.parent_path();
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::filesystem::path> entries, ListFolder(folder));
  for (const std::filesystem::path& entry : entries) {
    std::error_code error;
    if (entry.native().starts_with(prefix.native())) remove(entry, error);
    if (error) return FileError(error.value(), "clear", folder.native());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::filesystem::path>> FindFolderFiles(
    const std::filesystem::path& folder, const std::filesystem::path& skipped) {
  std::vector<std::filesystem::path> files;
  ABSL_RETURN_IF_ERROR(AddFilesOf(folder, {}, skipped, files));
  if (std::ranges::any_of(files, IsModelName)) return files;
  return Error(Reason::kBadPath, "the folder ", Quote(folder.native()), " holds no .onnx file",
               skipped.empty() ? "" : " outside the output",
               ".\nExport the model to ONNX first, or name its file.");
}

}  // namespace onnxmill
