#include "client/sample_files.h"

#include <algorithm>
#include <array>
#include <set>
#include <string>
#include <system_error>

#include "absl/strings/match.h"
#include "base/text.h"
#include "files/folder_files.h"
#include "files/store.h"

namespace onnxmill::client {
namespace {

namespace fs = std::filesystem;

constexpr int kMostSampleDepth = 3;

bool HasEnding(const fs::path& path, std::string_view ending) {
  return absl::EndsWithIgnoreCase(path.native(), ending);
}

bool IsArrayFile(const fs::path& path) {
  return HasEnding(path, ".npy") || HasEnding(path, ".npz");
}

// A test holds the Python package to the same endings.
bool IsRawFile(const fs::path& path) {
  return std::ranges::any_of(
      std::to_array<std::string_view>({".avif", ".bmp",   ".gif",  ".jpeg", ".jpg",  ".png",
                                       ".ppm",  ".tif",   ".tiff", ".webp", ".aif",  ".aiff",
                                       ".flac", ".m4a",   ".mp3",  ".ogg",  ".opus", ".wav",
                                       ".csv",  ".jsonl", ".tsv",  ".txt"}),
      [&](std::string_view ending) { return HasEnding(path, ending); });
}

// Hidden ones are left out. `visit` returns whether to go on, and so does this.
bool ForEachFile(const fs::path& folder, int depth,
                 absl::FunctionRef<bool(const fs::path&)> visit) {
  return std::ranges::all_of(
      ListFolder(folder).value_or(std::vector<fs::path>()), [&](const fs::path& entry) {
        if (entry.filename().native().starts_with('.')) return true;
        if (!IsFolder(entry)) return visit(entry);
        return depth == kMostSampleDepth || ForEachFile(entry, depth + 1, visit);
      });
}

bool HasAFile(const fs::path& folder, bool (*is_wanted)(const fs::path&)) {
  return !ForEachFile(folder, 0, [&](const fs::path& it) { return !is_wanted(it); });
}

bool IsPartOfASet(const fs::path& file) {
  return HasEnding(file, ".npy") ||
         (absl::StartsWithIgnoreCase(file.filename().native(), "input_") && HasEnding(file, ".pb"));
}

class SampleFinder {
 public:
  absl::Status Add(const fs::path& path) {
    if (!IsFolder(path)) {
      ABSL_RETURN_IF_ERROR(StampOf(path).status());
      if (IsArrayFile(path)) return AddSet(path.filename(), {&path, 1});
      return Error(Reason::kBadSample, Quote(path.native()),
                   " is no array, photo, text or sound, by its ending.\nGive `samples` .npy, .npz, "
                   ".jpg, .png, .txt, .jsonl, .csv or .wav files, or folders of them.");
    }
    const size_t before = files_.size();
    ABSL_RETURN_IF_ERROR(AddFolder(path, /*may_hold_folders=*/true));
    if (files_.size() > before) return absl::OkStatus();
    return Error(Reason::kBadSample, Quote(path.native()),
                 " holds no NAME.npy, input_N.pb or .npz file, and no folder of those.\nSave each "
                 "sample with numpy.savez, or give photos, text or sound.");
  }

  std::vector<ModelFile> Take() && { return std::move(files_); }
  const std::vector<fs::path>& left_out() const { return left_out_; }

 private:
  absl::Status AddFolder(const fs::path& folder, bool may_hold_folders) {
    ABSL_ASSIGN_OR_RETURN(std::vector<fs::path> entries, ListFolder(folder));
    // macOS leaves a hidden ._NAME.npy beside each file that it copies to another system.
    std::erase_if(entries, [](const auto& it) { return it.filename().native().starts_with("._"); });
    std::vector<fs::path> set;
    std::ranges::copy_if(entries, std::back_inserter(set), IsPartOfASet);
    if (!set.empty()) {
      std::ranges::copy_if(entries, std::back_inserter(left_out_),
                           [](const fs::path& it) { return HasEnding(it, ".npz"); });
      std::error_code ignored;
      const fs::path named =
          IsUrl(folder) ? set.front().parent_path() : weakly_canonical(folder, ignored);
      return AddSet(named.filename(), set);
    }
    for (const fs::path& entry : entries) {
      if (HasEnding(entry, ".npz")) {
        ABSL_RETURN_IF_ERROR(AddSet(entry.filename(), {&entry, 1}));
      } else if (may_hold_folders && !entry.filename().native().starts_with('.') &&
                 IsFolder(entry)) {
        ABSL_RETURN_IF_ERROR(AddFolder(entry, /*may_hold_folders=*/false));
      }
    }
    return absl::OkStatus();
  }

  absl::Status AddSet(const std::string& name, std::span<const fs::path> paths) {
    std::string set = Printable(name);
    if (!sets_.insert(set).second) absl::StrAppend(&set, " (", files_.size(), ")");
    for (const fs::path& path : paths) {
      ABSL_ASSIGN_OR_RETURN(const FileStamp stamp, StampOf(path));
      files_.push_back({absl::StrCat(set, "/", Printable(path.filename().native())), path, stamp});
    }
    return absl::OkStatus();
  }

  std::vector<ModelFile> files_;
  std::set<std::string> sets_;
  std::vector<fs::path> left_out_;
};

}  // namespace

absl::StatusOr<std::vector<ModelFile>> FindSampleFiles(std::span<const fs::path> paths) {
  SampleFinder finder;
  for (const fs::path& path : paths) ABSL_RETURN_IF_ERROR(finder.Add(path));
  return std::move(finder).Take();
}

std::optional<std::string> WarningAboutSamples(std::span<const fs::path> paths) {
  SampleFinder finder;
  for (const fs::path& path : paths) finder.Add(path).IgnoreError();
  if (finder.left_out().empty()) return std::nullopt;
  return absl::StrCat(Quote(finder.left_out().front().native()),
                      " is no sample, because its folder has other input files. To use it, name it "
                      "in `samples`.");
}

bool HoldsRawSamples(const fs::path& path) {
  if (!IsFolder(path)) return IsRawFile(path) && StampOf(path).ok();
  return !FindSampleFiles({&path, 1}).ok() && HasAFile(path, IsRawFile);
}

std::vector<fs::path> FindRawFiles(const fs::path& path) {
  if (!IsFolder(path)) return {path};
  std::vector<fs::path> files;
  ForEachFile(path, 0, [&](const fs::path& it) {
    if (IsRawFile(it)) files.push_back(it);
    return true;
  });
  return files;
}

bool IsSamplePath(const fs::path& path) {
  if (IsUrl(path) || !IsFolder(path)) return IsArrayFile(path) || IsRawFile(path);
  // ONNX's own test data has a model beside its folders of inputs.
  return FindSampleFiles({&path, 1}).ok() || !HasAFile(path, IsModelName);
}

}  // namespace onnxmill::client
