#pragma once

#include <atomic>
#include <chrono>
#include <utility>

#include "server/admission.h"
#include "server/lobby.h"
#include "server/metrics.h"
#include "server/option_checker.h"
#include "server/scratch.h"
#include "server/settings.h"
#include "server/watchdog.h"
#include "server/worker_pool.h"

namespace onnxmill {

// A client sends its start at once, so few calls wait for one.
inline constexpr int kLobbySeats = 64;

// What all calls share.
struct ServerState {
  ServerState(const Settings& settings, v1::Capabilities capabilities, const Scratch& scratch,
              WorkerPool& pool)
      : settings(settings), capabilities(std::move(capabilities)), scratch(scratch), pool(pool) {}

  const v1::Limits& limits() const { return capabilities.limits(); }

  const Settings& settings;
  const v1::Capabilities capabilities;
  const Scratch& scratch;
  WorkerPool& pool;
  OptionChecker option_checker{pool.program()};
  Lobby lobby{kLobbySeats, std::chrono::seconds(1)};
  Admission admission{{limits().max_jobs(), limits().scratch_budget_bytes(),
                       settings.max_slow_transfers, static_cast<uint32_t>(pool.size())}};
  Metrics metrics{limits(), admission, pool};
  Watchdog watchdog;
  // The drain is over, and the jobs that are left have to end.
  std::atomic<bool> is_stopping = false;
};

}  // namespace onnxmill
