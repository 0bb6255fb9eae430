#include "files/model_files.h"

#include <algorithm>
#include <functional>
#include <system_error>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "base/text.h"
#include "files/location.h"
#include "files/scanner.h"
#include "files/store.h"

namespace onnxmill {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<fs::path> Resolve(const fs::path& path) {
  if (IsUrl(path)) return path;  // A store has no links.
  std::error_code error;
  fs::path resolved = fs::canonical(path, error);
  if (error) return FileError(error.value(), "open", path.native());
  return resolved;
}

bool IsInside(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

// A Hugging Face cache links HUB/REPO/snapshots/.../FILE to HUB/REPO/blobs/HASH, and that perhaps
// into a store that its repositories share, HUB/blobs.
std::vector<fs::path> SharedCacheFolders(const fs::path& real_folder) {
  std::error_code ignored;
  for (fs::path at = real_folder; at.has_relative_path(); at = at.parent_path()) {
    const fs::path store = at.parent_path().parent_path() / "blobs";
    if (at.filename() == "snapshots" && fs::exists(store / ".huggingface-shared-blobs", ignored)) {
      return {at.parent_path() / "blobs", store};
    }
  }
  return {};
}

absl::StatusOr<std::vector<fs::path>> PlacesForLinks(const fs::path& folder,
                                                     const fs::path& model) {
  ABSL_ASSIGN_OR_RETURN(const fs::path real_folder, Resolve(folder));
  ABSL_ASSIGN_OR_RETURN(const fs::path real_model, Resolve(model));
  if (IsUrl(folder)) return std::vector{folder.has_filename() ? folder : folder.parent_path()};
  std::vector<fs::path> allowed = SharedCacheFolders(real_folder);
  allowed.insert(allowed.end(), {real_folder, real_model.parent_path()});
  return allowed;
}

// Models saved on Windows or macOS can name a file in a way that only works there.
std::string AdviceForMissing(const fs::path& folder, std::string name) {
  std::ranges::replace(name, '\\', '/');
  const fs::path wanted = folder / name;
  std::error_code error;
  for (fs::directory_iterator entry(wanted.parent_path(), error), end; entry != end;
       entry.increment(error)) {
    if (absl::EqualsIgnoreCase(entry->path().filename().native(), wanted.filename().native()) &&
        entry->exists(error)) {
      return absl::StrCat(Quote(entry->path().native()),
                          " differs only in letter case or slashes: rename it to match.");
    }
  }
  return "Copy or download the data file to there.";
}

bool IsMissing(const fs::path& path) {
  if (IsUrl(path)) return HasReason(StampOf(path).status(), Reason::kBadPath);
  std::error_code ignored;
  return fs::status(path, ignored).type() == fs::file_type::not_found;
}

}  // namespace

absl::StatusOr<std::vector<ModelFile>> FindModelFiles(const fs::path& model, MissingData missing) {
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<const ByteSource> file, OpenSource(model, model));
  ABSL_ASSIGN_OR_RETURN(const FileStamp stamp, file->Stamp());
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> locations, ListExternalLocations(*file));
  std::vector<ModelFile> files = {{Printable(model.filename().native()), model, stamp}};
  if (locations.empty()) return files;

  const fs::path folder = model.has_parent_path() ? model.parent_path() : ".";
  ABSL_ASSIGN_OR_RETURN(const std::vector<fs::path> allowed, PlacesForLinks(folder, model));
  absl::flat_hash_set<std::string> seen;
  for (const std::string& location : locations) {
    ABSL_ASSIGN_OR_RETURN(std::string name, NormalizeLocation(location));
    if (!seen.insert(name).second) continue;

    const fs::path path = folder / name;
    if (IsMissing(path)) {
      if (missing == MissingData::kLeaveOut) continue;
      return Error(Reason::kMissingDataFile, "the model keeps tensors in ", Quote(name), ", but ",
                   Quote(path.native()), " does not exist.\n", AdviceForMissing(folder, name));
    }
    ABSL_ASSIGN_OR_RETURN(fs::path real_path, Resolve(path));
    if (std::ranges::none_of(allowed, std::bind_front(IsInside, real_path))) {
      return Error(Reason::kBadLocation, "the data file ", Quote(name), " is a link to ",
                   Quote(real_path.native()),
                   ", which leaves the model's folder.\nPut the file itself beside the model.");
    }
    ABSL_ASSIGN_OR_RETURN(const FileStamp data_stamp, StampOf(path));
    files.push_back({std::move(name), std::move(real_path), data_stamp});
  }
  return files;
}

absl::Status CheckStaysInFolder(const fs::path& path, const fs::path& folder,
                                const fs::path& model) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<fs::path> allowed, PlacesForLinks(folder, model));
  ABSL_ASSIGN_OR_RETURN(const fs::path real_path, Resolve(path));
  if (std::ranges::any_of(allowed, std::bind_front(IsInside, real_path))) return absl::OkStatus();
  return Error(
      Reason::kBadLocation, Quote(path.native()), " leads through a link to ",
      Quote(real_path.native()),
      ", which leaves the model's folder.\nPut the file itself there, or remove the link.");
}

absl::Status CheckUnchanged(const ModelFile& file) {
  const absl::StatusOr<FileStamp> now = CurrentStampOf(file.path);
  if (IsUrl(file.path) && !HasReason(now.status(), Reason::kBadPath)) {
    ABSL_RETURN_IF_ERROR(now.status());
  }
  if (now.ok() && *now == file.stamp) return absl::OkStatus();
  return Error(Reason::kInputChanged, Quote(file.name),
               " changed during the conversion.\nTry again once nothing writes to it.");
}

}  // namespace onnxmill
