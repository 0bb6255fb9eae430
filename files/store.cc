#include "files/store.h"

#include <algorithm>
#include <array>
#include <system_error>
#include <utility>

#include "absl/strings/match.h"
#include "base/text.h"

namespace onnxmill {
namespace {

Stores* mounted_stores = nullptr;

}  // namespace

void Mount(Stores* stores) { mounted_stores = stores; }

absl::StatusOr<Stores*> StoresFor(const std::filesystem::path& url) {
  if (mounted_stores != nullptr) return mounted_stores;
  return Error(Reason::kBadPath, Quote(url.native().substr(0, url.native().find('?'))),
               " is a URL, and this program reads and writes only files.");
}

bool IsUrl(const std::filesystem::path& path) {
  return std::ranges::any_of(
      std::to_array<std::string_view>({"s3://", "gs://", "hf://", "https://", "http://"}),
      [&](std::string_view it) { return absl::StartsWithIgnoreCase(path.native(), it); });
}

bool IsFolder(const std::filesystem::path& path) {
  if (IsUrl(path)) return mounted_stores != nullptr && mounted_stores->IsFolder(path);
  std::error_code ignored;
  return is_directory(path, ignored);
}

absl::StatusOr<FileStamp> CurrentStampOf(const std::filesystem::path& path) {
  if (!IsUrl(path)) return StampOf(path);
  ABSL_ASSIGN_OR_RETURN(Stores * stores, StoresFor(path));
  return stores->Look(path);
}

absl::StatusOr<std::shared_ptr<const ByteSource>> OpenSource(const std::filesystem::path& path,
                                                             std::string name) {
  if (IsUrl(path)) {
    ABSL_ASSIGN_OR_RETURN(Stores * stores, StoresFor(path));
    return stores->Open(path);
  }
  ABSL_ASSIGN_OR_RETURN(File file, File::Open(path, std::move(name)));
  return std::make_shared<const File>(std::move(file));
}

absl::StatusOr<std::string> ReadWhole(const std::filesystem::path& path) {
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<const ByteSource> source, OpenSource(path, path));
  ABSL_ASSIGN_OR_RETURN(const FileStamp stamp, source->Stamp());
  std::string bytes(stamp.size, '\0');
  ABSL_RETURN_IF_ERROR(source->Read(0, bytes));
  return bytes;
}

absl::Status CopyToDisk(const std::filesystem::path& path, const std::filesystem::path& target,
                        Watch watch) {
  if (!IsUrl(path)) {
    std::error_code error;
    copy_file(path, target, error);
    return error ? FileError(error.value(), "copy", path.native()) : absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<const ByteSource> source, OpenSource(path, path));
  ABSL_ASSIGN_OR_RETURN(const FileStamp stamp, source->Stamp());
  ABSL_ASSIGN_OR_RETURN(const File file, File::Create(target, target));
  ABSL_RETURN_IF_ERROR(file.Allocate(stamp.size));
  uint64_t done = 0;
  ABSL_RETURN_IF_ERROR(
      file.WriteFrom(*source, {0, stamp.size}, [&](uint64_t size) { return watch(done += size); }));
  return file.FinishWriting();
}

std::filesystem::path PathWithin(const std::filesystem::path& folder,
                                 const std::filesystem::path& path) {
  if (path.empty() || IsUrl(folder) != IsUrl(path)) return {};
  std::error_code ignored;
  std::filesystem::path way =
      IsUrl(path) ? path.lexically_relative(folder) : relative(path, folder, ignored);
  if (way.empty() || *way.begin() == "..") return {};
  return way.has_filename() ? way : way.parent_path();
}

}  // namespace onnxmill
