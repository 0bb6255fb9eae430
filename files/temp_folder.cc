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

// An invalid descriptor if somebody else holds the lock, or the file system has no locks.
Descriptor Lock(const fs::path& folder, int flags) {
  Descriptor fd(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  return flock(fd.get(), LOCK_EX | flags) == 0 ? std::move(fd) : Descriptor();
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

void TempFolder::RemoveAbandoned(const fs::path& parent, std::string_view prefix) {
  std::error_code error;
  for (fs::directory_iterator entry(parent, error), end; entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with(prefix) || name.size() != prefix.size() + kRandomPart.size()) continue;
    std::error_code ignored;
    if (!fs::exists(entry->path() / kMarker, ignored)) continue;
    const Descriptor lock = Lock(entry->path(), LOCK_NB);
    if (lock.get() >= 0) fs::remove_all(entry->path(), ignored);
  }
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  if (!path_.empty()) fs::remove_all(path_, ignored);
}

void TempFolder::Keep() {
  std::error_code ignored;
  fs::remove(std::exchange(path_, {}) / kMarker, ignored);
}

}  // namespace onnxmill
