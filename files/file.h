// The one place where the project reads and writes file contents.

#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/cord.h"
#include "base/error.h"
#include "base/size.h"
#include "files/byte_range.h"

namespace onnxmill {

// How much a thread reads, converts and writes at a time: it should stay in the core's own cache.
inline constexpr uint64_t kBlockBytes = 256 * kKiB;
// A thread's share of a file: long enough for the kernel's read-ahead to work.
inline constexpr uint64_t kTaskBytes = 16 * kBlockBytes;

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }

 private:
  int fd_;
};

// Tells files apart, and a file from what it was before a write.
struct FileStamp {
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  int64_t modified_ns = 0;
  int64_t changed_ns = 0;  // Unlike the other time, nobody can set it back.
  // A file in a store has only these and its size. Its version is empty if the store names none.
  std::string url;
  std::string version;
  std::string address_sum;  // On the web, a hash with the query, which may pick another file.

  bool IsSameFile(const FileStamp& other) const {
    return device == other.device && inode == other.inode && url == other.url;
  }
  bool operator==(const FileStamp&) const = default;
};

// The stamp of the regular file at `path`, following links. See store.h for a URL.
absl::StatusOr<FileStamp> StampOf(const std::filesystem::path& path);

// The error for a failed system call: "cannot <action> <name>: <cause>".
absl::Status FileError(int error_number, std::string_view action, std::string_view name);

// The content of a file, on a disk or in a store. It is addressed by offset, so that threads may
// share it.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  // What messages call it. It need not be its path.
  virtual const std::string& name() const = 0;
  virtual absl::StatusOr<FileStamp> Stamp() const = 0;
  // Fills all of `buffer`, or fails.
  virtual absl::Status Read(uint64_t offset, std::span<char> buffer) const = 0;
  // Hands `range` to `take` in order, in pieces of at most `piece_bytes`.
  virtual absl::Status Stream(ByteRange range, uint64_t piece_bytes,
                              absl::FunctionRef<absl::Status(absl::Cord)> take) const;
};

// An open regular file.
class File final : public ByteSource {
 public:
  static absl::StatusOr<File> Open(const std::filesystem::path& path, std::string name);
  // Creates a file that must not exist yet, for writing and reading.
  static absl::StatusOr<File> Create(const std::filesystem::path& path, std::string name);

  // The same, but it has no name in its folder, so it is gone however the process ends.
  static absl::StatusOr<File> CreateUnlinked(const std::filesystem::path& path, std::string name);
  // One that is on no disk. A forked process shares it.
  static absl::StatusOr<File> InMemory(std::string name);

  // Opens one that Create made, to write more of it.
  static absl::StatusOr<File> Reopen(const std::filesystem::path& path, std::string name);

  const std::string& name() const override { return name_; }
  absl::StatusOr<FileStamp> Stamp() const override;
  absl::Status Read(uint64_t offset, std::span<char> buffer) const override;

  absl::Status Write(uint64_t offset, std::string_view bytes) const;
  // Writes `pieces` one after another, without joining them first.
  absl::Status Write(uint64_t offset, std::span<const std::string_view> pieces) const;
  absl::Status Write(uint64_t offset, const absl::Cord& bytes) const;
  // Gives it `range` of `source`, at the same place. `on_piece` gets each piece's size.
  absl::Status WriteFrom(const ByteSource& source, ByteRange range,
                         absl::FunctionRef<absl::Status(uint64_t)> on_piece) const;

  // Sets the size and reserves the space, so that a full disk shows before any work is done.
  absl::Status Allocate(uint64_t size) const;
  // Sets the size alone. What is never written takes no space, and reads as zeros.
  absl::Status Resize(uint64_t size) const;
  absl::Status Sync() const;
  // Network file systems report failed writes only here.
  absl::Status FinishWriting() const;

 private:
  File(Descriptor fd, std::string name) : fd_(std::move(fd)), name_(std::move(name)) {}

  Descriptor fd_;
  std::string name_;
};

}  // namespace onnxmill
