#include "engine/runtime/isolation.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "absl/strings/str_split.h"
#include "base/process.h"
#include "engine/runtime/checkpoint.h"
#include "engine/runtime/session.h"
#include "files/file.h"

namespace onnxmill {
namespace {

// Past the exit codes that a sanitizer or a library might use. The status code is added to it.
constexpr int kErrorExit = 100;
constexpr std::string_view kRanOutPayload = "onnxmill/ran-out";

[[noreturn]] void RunChild(Spill& spill, absl::FunctionRef<absl::Status()> work, Packer send,
                           const File& mailbox, pid_t parent) noexcept {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) std::_Exit(EXIT_FAILURE);
  spill.AfterFork();
  absl::Status status = work();
  if (status.ok()) {
    const auto mail = PackResults(send, [&](const Payload& it) { return spill.Leave(it); });
    status = mail.ok() ? mailbox.Write(0, *mail) : mail.status();
  }
  if (status.ok()) std::_Exit(EXIT_SUCCESS);
  mailbox.Resize(0).IgnoreError();
  mailbox.Write(0, absl::StrCat(ReasonName(status), " ", status.message())).IgnoreError();
  std::_Exit(kErrorExit + status.raw_code());
}

// `mail` is what the child wrote.
absl::Status OutcomeOf(int wait_status, const std::string& mail) {
  // The signals that a process brings on itself.
  constexpr std::array kFaults = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
  const int code = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 0;
  const int signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
  if (code == kOutOfMemoryExit || signal == SIGKILL) {
    absl::Status error =
        Error(Reason::kLimitExceeded,
              "running the model takes more memory than the worker may use.\nGive a smaller "
              "`run_memory` or smaller samples, or have the server's --worker-memory raised.");
    error.SetPayload(kRanOutPayload, absl::Cord("yes"));
    return error;
  }
  if (code > kErrorExit) {
    const std::pair<std::string, std::string> error = absl::StrSplit(mail, absl::MaxSplits(' ', 1));
    return ErrorFromPeer(static_cast<absl::StatusCode>(code - kErrorExit), error.first,
                         error.second);
  }
  if (code != 0 || std::ranges::count(kFaults, signal) > 0) {
    return Error(Reason::kCannotConvert, "it crashes ONNX Runtime.");
  }
  if (signal == 0) return absl::OkStatus();
  return Error(Reason::kCancelled, "the process that ran the model was sent signal ", signal, ".");
}

absl::Status RunForked(Spill& spill, absl::FunctionRef<absl::Status()> work, Packer send,
                       Unpacker receive) {
  ABSL_ASSIGN_OR_RETURN(const File mailbox, File::InMemory("the result of a run"));
  ABSL_RETURN_IF_ERROR(spill.BeforeFork());
  StartRuntime();
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) return FileError(errno, "start", "a process to run the model in");
  if (child == 0) RunChild(spill, work, send, mailbox, parent);
  int wait_status = 0;
  TEMP_FAILURE_RETRY(waitpid(child, &wait_status, 0));
  ABSL_RETURN_IF_ERROR(spill.AfterChild());

  ABSL_ASSIGN_OR_RETURN(const FileStamp stamp, mailbox.Stamp());
  std::string mail(stamp.size, '\0');
  ABSL_RETURN_IF_ERROR(mailbox.Read(0, mail));
  ABSL_RETURN_IF_ERROR(OutcomeOf(wait_status, mail));
  return UnpackResults(std::move(mail), receive, [&](ByteRange it) { return spill.Claim(it); });
}

}  // namespace

bool HasRunOut(const absl::Status& status) { return status.GetPayload(kRanOutPayload).has_value(); }

absl::Status RunInChild(Checkpoint* checkpoint, Spill& spill,
                        absl::FunctionRef<absl::Status()> work, Packer send, Unpacker receive) {
  const auto run = [&] { return RunForked(spill, work, send, receive); };
  return checkpoint != nullptr ? checkpoint->RunOnce(spill, run, send, receive) : run();
}

}  // namespace onnxmill
