#include "engine/runtime/isolation.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "absl/strings/str_split.h"
#include "base/process.h"
#include "files/file.h"

namespace onnxmill {
namespace {

// Past the exit codes that a sanitizer or a library might use. The status code is added to it.
constexpr int kErrorExit = 100;

absl::Status Replace(const File& file, std::string_view bytes) {
  ABSL_RETURN_IF_ERROR(file.Resize(bytes.size()));
  return file.Write(0, bytes);
}

[[noreturn]] void RunChild(absl::FunctionRef<absl::Status(Keep)> work, const File& mailbox,
                           pid_t parent) noexcept {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) std::_Exit(EXIT_FAILURE);
  const absl::Status status = work([&](std::string_view it) { return Replace(mailbox, it); });
  if (status.ok()) std::_Exit(EXIT_SUCCESS);
  Replace(mailbox, absl::StrCat(ReasonName(status), " ", status.message())).IgnoreError();
  std::_Exit(kErrorExit + status.raw_code());
}

}  // namespace

absl::StatusOr<std::string> RunIsolated(absl::FunctionRef<absl::Status(Keep)> work) {
  ABSL_ASSIGN_OR_RETURN(const File mailbox, File::InMemory("the result of a run"));
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) return FileError(errno, "start", "a process to run the model in");
  if (child == 0) RunChild(work, mailbox, parent);
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));

  ABSL_ASSIGN_OR_RETURN(const FileStamp stamp, mailbox.Stamp());
  std::string kept(stamp.size, '\0');
  ABSL_RETURN_IF_ERROR(mailbox.Read(0, kept));
  const int code = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
  if (code == kOutOfMemoryExit || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)) {
    return Error(Reason::kLimitExceeded,
                 "running the model takes more memory than the worker may use.\nGive a smaller "
                 "`run_memory` or smaller samples, or have the server's --worker-memory raised.");
  }
  if (code <= kErrorExit) return kept;
  const std::pair<std::string, std::string> error = absl::StrSplit(kept, absl::MaxSplits(' ', 1));
  return ErrorFromPeer(static_cast<absl::StatusCode>(code - kErrorExit), error.first, error.second);
}

}  // namespace onnxmill
