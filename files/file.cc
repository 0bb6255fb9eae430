#include "files/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <memory>
#include <system_error>
#include <vector>

#include "base/size.h"
#include "base/text.h"
#include "files/store.h"

namespace onnxmill {
namespace {

int64_t Nanoseconds(timespec time) { return (time.tv_sec * int64_t{1'000'000'000}) + time.tv_nsec; }

absl::StatusOr<FileStamp> ToStamp(const struct stat& info, std::string_view name) {
  if (!S_ISREG(info.st_mode)) {
    return Error(Reason::kBadPath, Quote(name),
                 S_ISDIR(info.st_mode) ? " is a folder, not a file."
                                       : " is a pipe or a device, not a regular file.");
  }
  return FileStamp{.device = info.st_dev,
                   .inode = info.st_ino,
                   .size = static_cast<uint64_t>(info.st_size),
                   .modified_ns = Nanoseconds(info.st_mtim),
                   .changed_ns = Nanoseconds(info.st_ctim)};
}

}  // namespace

Descriptor::~Descriptor() {
  if (fd_ >= 0) close(fd_);
}

absl::Status FileError(int error_number, std::string_view action, std::string_view name) {
  const std::string message = absl::StrCat("cannot ", action, " ", Quote(name), ": ",
                                           std::generic_category().message(error_number), ".");
  switch (error_number) {
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
      return Error(Reason::kDiskFull, message,
                   "\nThe disk is full: free some space, or write to another one.");
    case EIO:
    case EMFILE:
    case ENFILE:
    case ENOMEM:
      return Error(Reason::kIoError, message);
    default:
      return Error(Reason::kBadPath, message);
  }
}

absl::StatusOr<FileStamp> StampOf(const std::filesystem::path& path) {
  if (IsUrl(path)) {
    ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<const ByteSource> source, OpenSource(path, path));
    return source->Stamp();
  }
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) return FileError(errno, "open", path.native());
  return ToStamp(info, path.native());
}

absl::Status ByteSource::Stream(ByteRange range, uint64_t piece_bytes,
                                absl::FunctionRef<absl::Status(absl::Cord)> take) const {
  for (uint64_t offset = range.offset; offset < range.end(); offset += piece_bytes) {
    const size_t size = std::min(piece_bytes, range.end() - offset);
    auto buffer = std::make_unique_for_overwrite<char[]>(size);
    ABSL_RETURN_IF_ERROR(Read(offset, {buffer.get(), size}));
    const std::string_view bytes(buffer.get(), size);
    ABSL_RETURN_IF_ERROR(take(absl::MakeCordFromExternal(bytes, [owner = std::move(buffer)] {})));
  }
  return absl::OkStatus();
}

absl::StatusOr<File> File::Open(const std::filesystem::path& path, std::string name) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  Descriptor fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (fd.get() < 0) return FileError(errno, "open", name);
  return File(std::move(fd), std::move(name));
}

absl::StatusOr<File> File::Create(const std::filesystem::path& path, std::string name) {
  Descriptor fd(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (fd.get() < 0) return FileError(errno, "create", name);
  return File(std::move(fd), std::move(name));
}

absl::StatusOr<File> File::CreateUnlinked(const std::filesystem::path& path, std::string name) {
  ABSL_ASSIGN_OR_RETURN(File file, Create(path, std::move(name)));
  if (unlink(path.c_str()) != 0) return FileError(errno, "unlink", file.name());
  return file;
}

absl::StatusOr<File> File::InMemory(std::string name) {
  Descriptor fd(memfd_create("onnxmill", MFD_CLOEXEC));
  if (fd.get() < 0) return FileError(errno, "create", name);
  return File(std::move(fd), std::move(name));
}

absl::StatusOr<File> File::Reopen(const std::filesystem::path& path, std::string name) {
  Descriptor fd(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  if (fd.get() < 0) return FileError(errno, "write", name);
  return File(std::move(fd), std::move(name));
}

absl::StatusOr<FileStamp> File::Stamp() const {
  struct stat info{};
  if (fstat(fd_.get(), &info) != 0) return FileError(errno, "examine", name_);
  return ToStamp(info, name_);
}

absl::Status File::Read(uint64_t offset, std::span<char> buffer) const {
  while (!buffer.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(
        pread(fd_.get(), buffer.data(), buffer.size(), static_cast<off_t>(offset)));
    if (count < 0) return FileError(errno, "read", name_);
    if (count == 0) {
      return Error(Reason::kInputChanged, Quote(name_),
                   " shrank while it was being read.\nTry again once nothing writes to it.");
    }
    offset += count;
    buffer = buffer.subspan(count);
  }
  return absl::OkStatus();
}

absl::Status File::Write(uint64_t offset, std::string_view bytes) const {
  return Write(offset, std::span(&bytes, 1));
}

absl::Status File::Write(uint64_t offset, std::span<const std::string_view> pieces) const {
  std::vector<iovec> vectors;
  vectors.reserve(pieces.size());
  for (const std::string_view piece : pieces) {
    if (!piece.empty()) vectors.push_back({const_cast<char*>(piece.data()), piece.size()});
  }
  for (std::span<iovec> left = vectors; !left.empty();) {
    const ssize_t count = TEMP_FAILURE_RETRY(
        pwritev(fd_.get(), left.data(), static_cast<int>(std::min<size_t>(left.size(), IOV_MAX)),
                static_cast<off_t>(offset)));
    if (count < 0) return FileError(errno, "write", name_);
    offset += count;
    size_t written = count;
    for (; !left.empty() && written >= left[0].iov_len; left = left.subspan(1)) {
      written -= left[0].iov_len;
    }
    if (written > 0) {
      left[0] = {static_cast<char*>(left[0].iov_base) + written, left[0].iov_len - written};
    }
  }
  return absl::OkStatus();
}

absl::Status File::Write(uint64_t offset, const absl::Cord& bytes) const {
  return Write(offset, std::vector<std::string_view>(bytes.chunk_begin(), bytes.chunk_end()));
}

absl::Status File::WriteFrom(const ByteSource& source, ByteRange range,
                             absl::FunctionRef<absl::Status(uint64_t)> on_piece) const {
  return source.Stream(range, kTaskBytes, [&](const absl::Cord& piece) -> absl::Status {
    ABSL_RETURN_IF_ERROR(Write(std::exchange(range.offset, range.offset + piece.size()), piece));
    return on_piece(piece.size());
  });
}

absl::Status File::Allocate(uint64_t size) const {
  const auto length = static_cast<off_t>(size);
  if (size == 0 || TEMP_FAILURE_RETRY(fallocate(fd_.get(), 0, 0, length)) == 0 ||
      (errno == EOPNOTSUPP && ftruncate(fd_.get(), length) == 0)) {
    return absl::OkStatus();
  }
  return FileError(errno, absl::StrCat("reserve ", FormatSize(size), " for"), name_);
}

absl::Status File::Resize(uint64_t size) const {
  if (ftruncate(fd_.get(), static_cast<off_t>(size)) == 0) return absl::OkStatus();
  return FileError(errno, "write", name_);
}

absl::Status File::Sync() const {
  return fsync(fd_.get()) == 0 ? absl::OkStatus() : FileError(errno, "write", name_);
}

absl::Status File::FinishWriting() const {
  // Closing any descriptor of a file flushes it.
  return close(fcntl(fd_.get(), F_DUPFD_CLOEXEC, 0)) == 0 ? absl::OkStatus()
                                                          : FileError(errno, "write", name_);
}

}  // namespace onnxmill
