#include "base/process.h"

#include <malloc.h>
#include <pthread.h>

#include <csignal>
#include <utility>

#include "base/size.h"

namespace onnxmill {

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
