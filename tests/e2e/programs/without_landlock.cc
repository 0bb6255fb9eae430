// Usage: without-landlock PROGRAM ARGUMENT...
// Runs it as on a kernel that has no Landlock.

#include <seccomp.h>
#include <unistd.h>

#include <cerrno>

int main(int argc, char** argv) {
  void* filter = seccomp_init(SCMP_ACT_ALLOW);
  const int call = seccomp_syscall_resolve_name("landlock_create_ruleset");
  if (argc < 2 || seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(ENOSYS), call, 0, nullptr) != 0 ||
      seccomp_load(filter) != 0) {
    return 2;
  }
  return execv(argv[1], argv + 1);
}
