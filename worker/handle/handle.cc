#include "worker/handle/handle.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <map>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "base/process.h"
#include "base/text.h"
#include "protocol/failed_report.h"

namespace onnxmill {
namespace {

constexpr std::chrono::seconds kStartTimeout{60};

absl::Status CannotStart(const std::filesystem::path& program, int error_number) {
  return Error(Reason::kInternal, "cannot start ", Quote(program.native()), ": ",
               std::generic_category().message(error_number),
               ".\nThe worker program belongs in the same folder as onnxmill and onnxmill-server.");
}

// sigabbrev_np needs glibc 2.32.
std::string SignalName(int signal) {
  const std::map<int, std::string> names = {
      {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"}, {SIGILL, "SIGILL"},
      {SIGKILL, "SIGKILL"}, {SIGSEGV, "SIGSEGV"}, {SIGSYS, "SIGSYS"}};
  return names.contains(signal) ? names.at(signal) : absl::StrCat("signal ", signal);
}

absl::Status StatusOf(const worker::v1::JobError& error) {
  const absl::Status status =
      ErrorFromPeer(static_cast<absl::StatusCode>(error.code()), error.reason(), error.message());
  return error.has_report() ? WithReport(status, error.report()) : status;
}

// A worker reads files from anyone, so it gets none of the environment's secrets.
std::vector<char*> WorkerEnvironment() {
  // mimalloc's first arena of 1 GiB would count against the memory limit, used or not.
  static char small_arenas[] = "MIMALLOC_ARENA_RESERVE=32MiB";
  // So would the freed tensors in its arenas, which it never unmaps.
  static char only_small_objects[] = "MIMALLOC_ARENA_MAX_OBJECT_SIZE=24MiB";
  std::vector<char*> kept = {small_arenas, only_small_objects};
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name = std::string_view(*entry).substr(0, std::strcspn(*entry, "="));
    if (name == "LD_LIBRARY_PATH" || name.ends_with("SAN_OPTIONS")) kept.push_back(*entry);
  }
  kept.push_back(nullptr);
  return kept;
}

absl::StatusOr<pid_t> Spawn(const WorkerProgram& program, const Descriptor& channel) {
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  const absl::Cleanup destroy = [&] {
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
  };
  posix_spawn_file_actions_adddup2(&actions, channel.get(), kWorkerChannelFd);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  // Its parent decides when a job ends. systemd asks all processes of a service to stop at once,
  // and the server then needs its workers to finish the drain.
  sigset_t requests_to_stop;
  sigemptyset(&requests_to_stop);
  for (const int signal : {SIGHUP, SIGINT, SIGTERM}) sigaddset(&requests_to_stop, signal);
  posix_spawnattr_setsigmask(&attributes, &requests_to_stop);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);

  std::string name = program.path;
  std::string runtime = program.runtime;
  const std::array<char*, 3> arguments = {name.data(), runtime.empty() ? nullptr : runtime.data(),
                                          nullptr};
  pid_t pid = 0;
  const int error = posix_spawn(&pid, name.c_str(), &actions, &attributes, arguments.data(),
                                WorkerEnvironment().data());
  if (error != 0) return CannotStart(program.path, error);
  return pid;
}

}  // namespace

absl::StatusOr<WorkerProgram> FindWorkerProgram(const std::filesystem::path& runtime) {
  std::error_code error;
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) return CannotStart("onnxmill-worker", error.value());
  return WorkerProgram{self.parent_path() / "onnxmill-worker", runtime};
}

absl::StatusOr<std::unique_ptr<Worker>> Worker::Start(const WorkerProgram& program) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return CannotStart(program.path, errno);
  }
  Descriptor ours(ends[0]);
  const Descriptor theirs(ends[1]);
  ABSL_ASSIGN_OR_RETURN(const pid_t pid, Spawn(program, theirs));
  return std::make_unique<Worker>(pid, Channel(std::move(ours)));
}

Worker::~Worker() { Reap(); }

int Worker::Reap() {
  if (!wait_status_) {
    kill(-pid_, SIGKILL);  // With any process that it has forked.
    kill(pid_, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid_, &wait_status_.emplace(), 0));
  }
  return *wait_status_;
}

absl::Status Worker::Crash(const v1::Progress& last) {
  const int status = Reap();
  if (WIFEXITED(status) && WEXITSTATUS(status) == kOutOfMemoryExit) {
    return Error(Reason::kLimitExceeded, "the job needs more memory than the worker may use",
                 last.pass().empty() ? "" : ", in ", last.pass(),
                 ".\nConvert it on a larger machine, or have the server's --worker-memory raised.");
  }
  const bool killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
  return Error(Reason::kWorkerCrashed, "the worker ",
               WIFSIGNALED(status) ? "died of " + SignalName(WTERMSIG(status))
                                   : absl::StrCat("exited with code ", WEXITSTATUS(status)),
               last.pass().empty() ? "" : " in ", last.pass(), ".\n",
               killed ? "It was killed, perhaps for lack of memory."
                      : "This is a bug in onnxmill: please report it.");
}

absl::StatusOr<v1::Capabilities> Worker::GetCapabilities() {
  worker::v1::Event event;
  const bool has_answered = channel_.Receive(event, kStartTimeout).value_or(false);
  if (event.has_error()) return StatusOf(event.error());
  if (!has_answered || !event.has_ready()) return Crash({});
  return std::move(*event.mutable_ready());
}

absl::StatusOr<worker::v1::JobResult> Worker::Run(const worker::v1::Job& job, Watcher watch,
                                                  Granter grant) {
  v1::Progress progress;
  progress.set_stage(v1::STAGE_READING);
  progress.set_passes_total(job.start().passes_size());
  if (!channel_.Send(job).ok()) return Crash(progress);
  while (true) {
    worker::v1::Event event;
    if (!channel_.Receive(event, kWatchInterval).ok()) return Crash(progress);
    if (event.has_result()) return std::move(*event.mutable_result());
    if (event.has_error()) return StatusOf(event.error());
    if (event.has_needs_bytes()) {
      ABSL_RETURN_IF_ERROR(grant(event.needs_bytes()));
      if (!channel_.Send(worker::v1::Grant()).ok()) return Crash(progress);
    }
    if (event.has_progress()) progress = event.progress();
    ABSL_RETURN_IF_ERROR(watch(progress));
  }
}

}  // namespace onnxmill
