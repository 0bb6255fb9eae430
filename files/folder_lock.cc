#include "files/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>

namespace onnxmill {
namespace {

// The last holder may have removed the file while we waited for it. A mount caches which file a
// name stands for, but not its content from one open to the next, so a token written through
// `locked` tells.
absl::StatusOr<bool> IsStillAt(const Descriptor& locked, const std::filesystem::path& path) {
  std::random_device random;
  const uint64_t token = (uint64_t{random()} << 32) | random();
  if (pwrite(locked.get(), &token, sizeof(token), 0) < 0 ||
      close(fcntl(locked.get(), F_DUPFD_CLOEXEC, 0)) != 0) {
    if (errno == ESTALE || errno == ENOENT) return false;
    return FileError(errno, "write", path.native());
  }
  const Descriptor named(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
  uint64_t found = ~token;
  return pread(named.get(), &found, sizeof(found), 0) > 0 && found == token;
}

}  // namespace

absl::StatusOr<FolderLock> FolderLock::Take(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / ".onnxmill-commit";
  for (int races = 0;;) {
    Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666));
    if (file.get() < 0) {
      // Another job has just made it, or just removed it.
      const bool may_pass =
          errno == EACCES || errno == ENOENT || errno == ESTALE || errno == EEXIST;
      if (!may_pass || ++races > 100) return FileError(errno, "lock", path.native());
      usleep(20'000);
      continue;
    }
    fchmod(file.get(), 0666);  // For the jobs of other users.
    if (TEMP_FAILURE_RETRY(flock(file.get(), LOCK_EX)) != 0) {
      if (errno == ESTALE || errno == ENOENT) continue;
      const absl::Status failure = FileError(errno, "lock", path.native());
      return Error(Reason::kBadPath, failure.message(),
                   "\nAn output of several files needs a file system with locks. Write to a local "
                   "folder, and copy the result.");
    }
    ABSL_ASSIGN_OR_RETURN(const bool is_current, IsStillAt(file, path));
    if (is_current) return FolderLock(path, std::move(file));
  }
}

FolderLock::~FolderLock() {
  if (!path_.empty()) unlink(path_.c_str());
}

}  // namespace onnxmill
