// Files that are in a store. Their paths are URLs, which the functions that find and read files
// take like any other path, once a program has mounted the library `stores`.

#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "files/file.h"

namespace onnxmill {

// Gets how many bytes are done, on the caller's thread. An error from it ends the work.
using Watch = absl::FunctionRef<absl::Status(uint64_t)>;

struct WrittenFile {
  std::filesystem::path path;
  FileStamp stamp;
};

// A file on its way into a store, where nobody sees it yet. What was sent goes with this object.
class PendingFile {
 public:
  virtual ~PendingFile() = default;

  virtual const std::string& url() const = 0;
  virtual absl::Status Append(std::string_view bytes) = 0;
  // Long ranges wait for Finish. A store copies its own files by itself.
  virtual absl::Status AppendFrom(std::shared_ptr<const ByteSource> source, ByteRange range) = 0;
  // After the last byte. It then holds none in memory.
  virtual absl::Status Close() = 0;
  virtual absl::Status Finish(Watch watch) = 0;
};

struct PendingOutput {
  std::unique_ptr<PendingFile> file;
  bool is_model;
};

// A file or a folder stays what it was when it was first seen: a read of a file that has changed
// since then fails. For one that is not there, the reason is BAD_PATH.
class Stores {
 public:
  virtual ~Stores() = default;

  virtual bool IsFolder(const std::string& url) = 0;
  // Its files and folders, in order.
  virtual absl::StatusOr<std::vector<std::filesystem::path>> List(const std::string& url) = 0;
  virtual absl::StatusOr<std::shared_ptr<const ByteSource>> Open(const std::string& url) = 0;
  // What is there now.
  virtual absl::StatusOr<FileStamp> Look(const std::string& url) = 0;

  virtual absl::StatusOr<std::unique_ptr<PendingFile>> Create(const std::string& url, uint64_t size,
                                                              bool is_model) = 0;
  // Makes finished files appear, so that no model ever stands beside the wrong weights. The first
  // model appears last.
  virtual absl::StatusOr<std::vector<WrittenFile>> Commit(std::span<const PendingOutput> files) = 0;
};

// For a program's main function. `stores` has to outlive every job.
void Mount(Stores* stores);
absl::StatusOr<Stores*> StoresFor(const std::filesystem::path& url);

// Whether it begins with s3://, gs://, hf://, https:// or http://, in any letter case.
bool IsUrl(const std::filesystem::path& path);

// These take a path on a disk, or a URL.
bool IsFolder(const std::filesystem::path& path);
// For a URL, StampOf gives the version that was first seen.
absl::StatusOr<FileStamp> CurrentStampOf(const std::filesystem::path& path);
// `name` is what messages call a file on a disk.
absl::StatusOr<std::shared_ptr<const ByteSource>> OpenSource(const std::filesystem::path& path,
                                                             std::string name);
absl::StatusOr<std::string> ReadWhole(const std::filesystem::path& path);
// `target` is on a disk, and must not exist.
absl::Status CopyToDisk(const std::filesystem::path& path, const std::filesystem::path& target,
                        Watch watch);
// The way from `folder` to `path`, or nothing if that is not in it.
std::filesystem::path PathWithin(const std::filesystem::path& folder,
                                 const std::filesystem::path& path);

}  // namespace onnxmill
