#include "client/cli/piping.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string>

#include "absl/strings/match.h"
#include "base/text.h"
#include "client/converter.h"
#include "files/onnx_fields.h"
#include "files/scanner.h"
#include "files/store.h"
#include "files/streams.h"

namespace onnxmill::cli {
namespace {

constexpr std::string_view kStagedName = "model.onnx";

// Another program may have left a descriptor in non-blocking mode.
template <typename Transfer>
ssize_t WhenReady(int fd, int16_t event, Transfer transfer) {
  while (true) {
    const ssize_t count = TEMP_FAILURE_RETRY(transfer());
    if (count >= 0 || errno != EAGAIN) return count;
    pollfd wait = {.fd = fd, .events = event};
    poll(&wait, 1, -1);
  }
}

}  // namespace

bool IsStdout(const std::filesystem::path& path) {
  struct stat ours{};
  struct stat theirs{};
  return path == "-" || (IsStream(path) && path != "/dev/null" &&
                         fstat(STDOUT_FILENO, &ours) == 0 && stat(path.c_str(), &theirs) == 0 &&
                         ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino);
}

absl::Status CheckSchemeIsKnown(const std::filesystem::path& path) {
  const std::string& text = path.native();
  std::error_code ignored;
  if (IsUrl(path) || !absl::StrContains(text, "://") || exists(path.parent_path(), ignored)) {
    return absl::OkStatus();
  }
  return Error(Reason::kBadPath, Quote(text.substr(0, text.find("://") + 3)),
               " begins a URL of a kind that onnxmill does not take.\nUse s3://, gs://, hf:// or "
               "https://. For a model of one file, - is stdin or stdout.");
}

absl::StatusOr<std::filesystem::path> Piping::Temporary(std::string_view name) {
  if (!folder_) {
    ABSL_ASSIGN_OR_RETURN(TempFolder folder, TempFolder::CreateInTmp("onnxmill-pipe-"));
    folder_.emplace(std::move(folder));
  }
  return folder_->path() / name;
}

absl::Status Piping::Pump(int from, int to, std::string_view stream, uint64_t most) {
  const std::stop_callback end(stop_, [this] {
    folder_.reset();
    std::_Exit(ExitCode(client::Cancelled()));
  });
  std::string block(kBlockBytes, '\0');
  for (uint64_t total = 0; total <= most;) {
    const ssize_t count =
        WhenReady(from, POLLIN, [&] { return read(from, block.data(), block.size()); });
    if (count <= 0) return count == 0 ? absl::OkStatus() : FileError(errno, "read", stream);
    for (std::string_view left(block.data(), count); !left.empty();) {
      const ssize_t written =
          WhenReady(to, POLLOUT, [&] { return write(to, left.data(), left.size()); });
      if (written < 0) return FileError(errno, "write", stream);
      left.remove_prefix(written);
    }
    total += count;
  }
  return Error(Reason::kNotAModel, Quote(stream),
               " has more than the 2 GiB that a model file can.");
}

absl::StatusOr<std::filesystem::path> Piping::Input(const std::filesystem::path& path) {
  ABSL_RETURN_IF_ERROR(CheckSchemeIsKnown(path));
  const std::optional<int> fd = path == "-" ? STDIN_FILENO : DescriptorNamedBy(path);
  if (!fd) return path;
  if (isatty(*fd) == 1) {
    return Error(Reason::kBadUsage, "the input is a terminal.\nPipe a model in, or name a file.");
  }
  const std::string name = *fd == STDIN_FILENO ? "stdin" : absl::StrCat("descriptor ", *fd);
  ABSL_ASSIGN_OR_RETURN(std::filesystem::path copy, Temporary(name));
  const Descriptor to(open(copy.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (to.get() < 0) return FileError(errno, "keep a copy of", name);
  ABSL_RETURN_IF_ERROR(Pump(*fd, to.get(), name, kMaxMessageBytes));
  ABSL_ASSIGN_OR_RETURN(const File file, File::Open(copy, name));
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> locations, ListExternalLocations(file));
  if (locations.empty()) return copy;
  return Error(Reason::kMissingDataFile, "the model on ", name, " keeps tensors in ",
               Quote(locations.front()), ".\nSave both files in one folder, and name the model.");
}

absl::StatusOr<std::filesystem::path> Piping::Output(const std::filesystem::path& path) {
  ABSL_RETURN_IF_ERROR(CheckSchemeIsKnown(path));
  if (path != "-" && !IsStream(path)) return path;
  stream_ = path == "-" ? "/proc/self/fd/1" : path;
  if (const std::optional<int> fd = DescriptorNamedBy(stream_)) {
    if (isatty(*fd) == 1) {
      return Error(Reason::kBadUsage, "the output is a terminal.\nRedirect it, or name a file.");
    }
    // One that we opened ourselves is closed on exec.
    if (fcntl(*fd, F_GETFD) != 0 || (fcntl(*fd, F_GETFL) & O_ACCMODE) == O_RDONLY) {
      return FileError(EBADF, "write", path.native());
    }
  }
  return Temporary(kStagedName);
}

absl::Status Piping::Deliver() {
  if (stream_.empty()) return absl::OkStatus();
  const Descriptor from(open((folder_->path() / kStagedName).c_str(), O_RDONLY | O_CLOEXEC));
  folder_.reset();
  const std::stop_callback end(stop_, [] { std::_Exit(ExitCode(client::Cancelled())); });
  const std::optional<int> fd = DescriptorNamedBy(stream_);
  const std::string name = fd == STDOUT_FILENO ? "stdout" : stream_.native();
  const Descriptor to(fd ? fcntl(*fd, F_DUPFD_CLOEXEC, 0)
                         : open(stream_.c_str(), O_WRONLY | O_NOCTTY | O_CLOEXEC));
  if (to.get() < 0) return FileError(errno, "write", name);
  return Pump(from.get(), to.get(), name, kMaxMessageBytes);
}

}  // namespace onnxmill::cli
