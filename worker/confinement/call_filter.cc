#include "worker/confinement/call_filter.h"

#include <fcntl.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <system_error>

#include "absl/strings/str_split.h"

namespace onnxmill {
namespace {

// A list of what is allowed would break with the next glibc or ONNX Runtime.
constexpr std::string_view kRefusedCalls =
    // The network, and other ways to talk to a process.
    "socket socketpair connect bind listen accept accept4 shmget shmat shmctl msgget msgsnd msgrcv "
    "msgctl semget semop semtimedop semctl mq_open mq_unlink add_key request_key keyctl "
    // Other programs and processes. In a group of its own, a child would outlive the job.
    "execve execveat ptrace process_vm_readv process_vm_writev process_madvise pidfd_open "
    "pidfd_getfd pidfd_send_signal tkill kcmp setsid setpgid setpriority ioprio_set "
    // What Landlock lets happen to any file, on some kernels or on all.
    "chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime utimes futimesat utimensat "
    "setxattr lsetxattr fsetxattr setxattrat removexattr lremovexattr fremovexattr removexattrat "
    "truncate openat2 open_by_handle_at inotify_init inotify_init1 fanotify_init "
    // Ways around this filter, and into the kernel.
    "io_uring_setup io_uring_enter io_uring_register bpf perf_event_open userfaultfd unshare setns "
    "mount umount2 chroot pivot_root init_module finit_module delete_module kexec_load "
    "kexec_file_load reboot swapon swapoff";

scmp_arg_cmp ArgumentIs(unsigned index, uint32_t value, uint32_t mask = ~0U) {
  return {index, SCMP_CMP_MASKED_EQ, mask, value};
}

}  // namespace

bool CanFilterCalls() {
  // A kernel that takes filters complains of the missing one.
  return prctl(PR_SET_SECCOMP, 2, nullptr, 0, 0) != 0 && errno == EFAULT;
}

absl::Status FilterCalls() {
  const std::unique_ptr<void, void (*)(void*)> filter(seccomp_init(SCMP_ACT_ALLOW),
                                                      seccomp_release);
  // The calls of another architecture all fail. In gVisor, libseccomp would refuse to kill for
  // them.
  int error = seccomp_attr_set(filter.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(EPERM));
  const auto refuse = [&](const std::string& call, std::initializer_list<scmp_arg_cmp> when = {}) {
    const int number = seccomp_syscall_resolve_name(call.c_str());
    if (error != 0 || number < 0) return;
    error = seccomp_rule_add_array(filter.get(), SCMP_ACT_ERRNO(EPERM), number, when.size(),
                                   when.begin());
  };
  for (const std::string_view call : absl::StrSplit(kRefusedCalls, ' ')) refuse(std::string(call));
  for (const char* call : {"kill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo"}) {
    refuse(call, {{0, SCMP_CMP_NE, static_cast<scmp_datum_t>(getpid())}});
  }
  refuse("prlimit64", {{0, SCMP_CMP_NE, 0}});
  // These have the kernel send signals, or type into a terminal.
  for (const uint32_t command : {F_SETOWN, F_SETOWN_EX}) refuse("fcntl", {ArgumentIs(1, command)});
  for (const uint32_t request : {FIOSETOWN, SIOCSPGRP, TIOCSTI}) {
    refuse("ioctl", {ArgumentIs(1, request)});
  }
  // Before ABI 3, Landlock lets a file that may be read be emptied as it is opened.
  refuse("open", {ArgumentIs(1, O_RDONLY | O_TRUNC, O_ACCMODE | O_TRUNC)});
  refuse("openat", {ArgumentIs(2, O_RDONLY | O_TRUNC, O_ACCMODE | O_TRUNC)});
  if (error == 0) error = seccomp_load(filter.get());
  if (error == 0) return absl::OkStatus();
  return Error(Reason::kInternal, "the worker cannot confine itself with seccomp: ",
               std::generic_category().message(-error), ".");
}

}  // namespace onnxmill
