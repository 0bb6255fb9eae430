#include "base/process.h"

#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "base/size.h"

namespace onnxmill {
namespace {

// The folders of its control group and of those above it, in either version.
std::vector<std::filesystem::path> ControlGroups(std::string_view controller) {
  std::vector<std::filesystem::path> folders;
  // A line is ID:CONTROLLERS:PATH, and version 2 names no controller.
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::vector<std::string_view> names = absl::StrSplit(fields[1], ',');
    if (!fields[1].empty() && std::ranges::count(names, controller) == 0) continue;
    std::filesystem::path group = std::filesystem::path("/sys/fs/cgroup") / fields[1];
    for (const std::filesystem::path& step : std::filesystem::path(fields[2])) {
      folders.push_back(group /= step.relative_path());
    }
  }
  return folders;
}

uint64_t PhysicalMemory() {
  return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
}

}  // namespace

std::optional<uint64_t> MemoryOfControlGroup() {
  uint64_t least = PhysicalMemory();
  for (const std::filesystem::path& group : ControlGroups("memory")) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      if (uint64_t limit = 0; std::ifstream(group / name) >> limit) least = std::min(least, limit);
    }
  }
  return least < PhysicalMemory() ? std::optional(least) : std::nullopt;
}

uint64_t KillsForLackOfMemory() {
  uint64_t kills = 0;
  for (const std::filesystem::path& group : ControlGroups("memory")) {
    for (const char* name : {"memory.events", "memory.oom_control"}) {
      std::ifstream file(group / name);
      std::string key;
      for (uint64_t count = 0; file >> key >> count;) {
        // The innermost group comes last.
        if (key == "oom_kill") kills = count;
      }
    }
  }
  return kills;
}

uint64_t UsableMemory() {
  uint64_t least = PhysicalMemory();
  for (const auto resource : {RLIMIT_DATA, RLIMIT_AS}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) == 0) least = std::min<uint64_t>(least, limit.rlim_cur);
  }
  return std::min(least, MemoryOfControlGroup().value_or(least));
}

int UsableProcessors() {
  cpu_set_t mask;
  int64_t least = sched_getaffinity(0, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask)
                                                                 : sysconf(_SC_NPROCESSORS_ONLN);
  for (const std::filesystem::path& group : ControlGroups("cpu")) {
    int64_t quota = 0;
    int64_t period = 0;
    if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
      std::ifstream(group / "cpu.cfs_quota_us") >> quota;
      std::ifstream(group / "cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0) least = std::min(least, (quota + period - 1) / period);
  }
  return static_cast<int>(least);
}

uint64_t RaiseDescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised = {limit.rlim_max, limit.rlim_max};
  return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

void CloseDescriptorsAfter(int last) {
  std::vector<int> open;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error)) {
    open.push_back(std::stoi(entry.path().filename()));
  }
  for (const int fd : open) {
    if (fd > last) close(fd);
  }
}

void SetUpProcess() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // By default, glibc hands each freed block or chunk back to the kernel, and the next one is
  // faulted in page by page.
  mallopt(M_MMAP_THRESHOLD, 8 * kMiB);
  mallopt(M_TRIM_THRESHOLD, 16 * kMiB);
  // Each arena keeps its own freed chunks, and gRPC reads on whichever of its threads is free.
  mallopt(M_ARENA_MAX, 1);
}

SignalWatcher::SignalWatcher(std::function<void()> on_signal) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  // Under nohup it is ignored, and has to stay so.
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) sigaddset(&signals, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  thread_ = std::jthread([signals, on_signal = std::move(on_signal)](const std::stop_token& stop) {
    for (int signal = 0; sigwait(&signals, &signal) == 0 && !stop.stop_requested();) on_signal();
  });
}

SignalWatcher::~SignalWatcher() {
  thread_.request_stop();
  pthread_kill(thread_.native_handle(), SIGINT);
}

}  // namespace onnxmill
