#include "files/temp_folder.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>

namespace onnxmill {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kRandomPart = "XXXXXX";

// Appears only once its folder is locked. So a folder that has it and is not locked is one of ours,
// and abandoned.
constexpr std::string_view kMarker = ".onnxmill-temporary";

// A lock on a folder holds on one mount only, and that on a file on all.
constexpr std::string_view kLockFile = ".onnxmill-lock";

// An invalid descriptor if somebody else holds the lock, or the file system has no locks.
Descriptor Lock(const fs::path& folder, int lock_flags) {
  Descriptor fd(
      open((folder / kLockFile).c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  return flock(fd.get(), LOCK_EX | lock_flags) == 0 ? std::move(fd) : Descriptor();
}

bool IsAbandoned(const fs::path& folder) {
  std::error_code ignored;
  return fs::exists(folder / kMarker, ignored) && Lock(folder, LOCK_NB).get() >= 0;
}

}  // namespace

absl::StatusOr<TempFolder> TempFolder::Create(const fs::path& parent, std::string_view prefix) {
  std::string path = parent / absl::StrCat(prefix, kRandomPart);
  if (mkdtemp(path.data()) == nullptr) return FileError(errno, "write in", parent.native());
  TempFolder folder(path);
  folder.lock_ = Lock(folder.path_, 0);
  if (folder.lock_.get() >= 0) {
    ABSL_RETURN_IF_ERROR(File::Create(folder.path_ / kMarker, path).status());
  }
  return folder;
}

absl::StatusOr<TempFolder> TempFolder::CreateInTmp(std::string_view prefix) {
  std::error_code unset;
  fs::path parent = fs::temp_directory_path(unset);
  if (unset) parent = ".";
  RemoveAbandoned(parent, prefix);
  return Create(parent, prefix);
}

void TempFolder::RemoveAbandoned(const fs::path& parent, std::string_view prefix) {
  std::error_code error;
  for (fs::directory_iterator entry(parent, error), end; entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with(prefix) || name.size() != prefix.size() + kRandomPart.size()) continue;
    std::error_code ignored;
    if (IsAbandoned(entry->path())) fs::remove_all(entry->path(), ignored);
  }
}

TempFolder::~TempFolder() {
  if (path_.empty()) return;
  std::error_code error;
  fs::remove_all(path_, error);
  // A network mount keeps a file that is open under another name, and with it the folder.
  lock_ = Descriptor();
  if (error) fs::remove_all(path_, error);
}

void TempFolder::Keep() {
  std::error_code ignored;
  fs::remove(path_ / kMarker, ignored);
  fs::remove(std::exchange(path_, {}) / kLockFile, ignored);
}

}  // namespace onnxmill
