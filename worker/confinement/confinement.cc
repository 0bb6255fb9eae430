#include "worker/confinement/confinement.h"

#include <sys/prctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <exception>
#include <fstream>
#include <iostream>
#include <new>
#include <system_error>

#include "base/process.h"
#include "base/text.h"
#include "worker/confinement/call_filter.h"
#include "worker/confinement/file_rules.h"

namespace onnxmill {
namespace {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kHasShadowMemory = true;  // Terabytes of it, which the limit would count.
#else
constexpr bool kHasShadowMemory = false;
#endif

absl::Status Lower(int resource, rlim_t most) {
  rlimit limit{};
  if (getrlimit(resource, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max = std::min(limit.rlim_cur, most);
    if (setrlimit(resource, &limit) == 0) return absl::OkStatus();
  }
  return Error(Reason::kInternal,
               "the worker cannot limit its resources: ", std::generic_category().message(errno),
               ".");
}

// Uncaught, these mean that there was no room for an object or for a thread's stack.
[[noreturn]] void OnTerminate() {
  try {
    if (const std::exception_ptr thrown = std::current_exception()) std::rethrow_exception(thrown);
  } catch (const std::bad_alloc&) {
    std::_Exit(kOutOfMemoryExit);
  } catch (const std::system_error& error) {
    if (error.code() == std::errc::resource_unavailable_try_again) std::_Exit(kOutOfMemoryExit);
    std::cerr << Printable(error.what()) << '\n';
  } catch (const std::exception& error) {
    std::cerr << Printable(error.what()) << '\n';
  }
  std::abort();
}

absl::Status LimitResources(const v1::Limits& limits) {
  // Exiting works on any thread, and inside libraries that would swallow std::bad_alloc.
  std::set_new_handler([] { std::_Exit(kOutOfMemoryExit); });
  std::set_terminate(OnTerminate);
  // When the machine runs short, the kernel should take one job, not the server with all of them.
  // Kubernetes takes the whole container all the same, so the chart does not count on this.
  std::ofstream("/proc/self/oom_score_adj") << 1000;

  ABSL_RETURN_IF_ERROR(Lower(RLIMIT_CORE, 0));  // A dump would hold a client's model.
  // An output that is mostly holes may be larger than the budget.
  if (limits.max_output_bytes() > 0) {
    ABSL_RETURN_IF_ERROR(
        Lower(RLIMIT_FSIZE, std::max(limits.max_output_bytes(), limits.scratch_budget_bytes())));
  }
  return absl::OkStatus();
}

}  // namespace

v1::Sandbox AvailableSandbox() {
  v1::Sandbox sandbox;
  sandbox.set_landlock_abi(LandlockAbi());
  sandbox.set_seccomp(CanFilterCalls());
  return sandbox;
}

absl::Status Confine(const worker::v1::Job& job) {
  ABSL_RETURN_IF_ERROR(LimitResources(job.limits()));
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  RaiseDescriptorLimit();
  if (LandlockAbi() > 0) ABSL_RETURN_IF_ERROR(KeepToFilesOf(job));
  ABSL_RETURN_IF_ERROR(Lower(RLIMIT_NOFILE, kMaxDescriptors));
  if (CanFilterCalls()) ABSL_RETURN_IF_ERROR(FilterCalls());
  // Last, so that too small a limit shows as a lack of memory, and not as a broken sandbox.
  const uint64_t memory = job.limits().worker_memory_bytes();
  return memory > 0 && !kHasShadowMemory ? Lower(RLIMIT_DATA, memory) : absl::OkStatus();
}

}  // namespace onnxmill
