#include "client/sample_files.h"

#include <set>
#include <string>
#include <system_error>

#include "absl/strings/match.h"
#include "base/text.h"

namespace onnxmill::client {
namespace {

namespace fs = std::filesystem;

// macOS leaves a hidden ._NAME.npy beside each file that it copies to another system.
bool IsSampleName(const std::string& name) {
  return (absl::EndsWithIgnoreCase(name, ".npy") && !name.starts_with("._")) ||
         (absl::StartsWithIgnoreCase(name, "input_") && absl::EndsWithIgnoreCase(name, ".pb"));
}

}  // namespace

absl::StatusOr<std::vector<ModelFile>> FindSampleFiles(std::span<const fs::path> folders) {
  std::vector<ModelFile> files;
  std::set<std::string> sets;
  for (const fs::path& folder : folders) {
    std::error_code error;
    std::set<std::string> names;
    for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
      if (IsSampleName(entry->path().filename())) names.insert(entry->path().filename());
    }
    if (error) return FileError(error.value(), "list the samples in", folder.native());
    if (names.empty()) {
      return Error(Reason::kBadSample, Quote(folder.native()),
                   " holds no NAME.npy and no input_N.pb.\nGive `samples` once for each folder "
                   "that holds one set of inputs.");
    }
    std::string set = Printable(fs::weakly_canonical(folder, error).filename().native());
    if (!sets.insert(set).second) absl::StrAppend(&set, " (", files.size(), ")");
    for (const std::string& name : names) {
      ABSL_ASSIGN_OR_RETURN(const FileStamp stamp, StampOf(folder / name));
      files.push_back({absl::StrCat(set, "/", Printable(name)), folder / name, stamp});
    }
  }
  return files;
}

}  // namespace onnxmill::client
