#pragma once

#include <chrono>
#include <list>
#include <mutex>

#include "absl/functional/function_ref.h"
#include "base/duration.h"
#include "base/error.h"

namespace onnxmill {

// Bounds the calls that have not yet said what they want, since each holds a thread. Threads may
// share it.
class Lobby {
 public:
  // When all `seats` are taken, a call that has sat for longer than `grace` has to give up its own.
  Lobby(size_t seats, Clock::duration grace) : seats_(seats), grace_(grace) {}

  // Runs `wait` in a seat. To get the seat back, another thread calls `evict`, which has to end the
  // wait. BUSY if there is no seat, or if this one was taken away.
  absl::Status Seat(absl::FunctionRef<absl::Status()> wait,
                    absl::FunctionRef<void(const absl::Status& why)> evict);

 private:
  struct Guest {
    Clock::time_point since;
    absl::FunctionRef<void(const absl::Status&)> evict;
    bool is_evicted = false;
  };

  const size_t seats_;
  const Clock::duration grace_;
  std::mutex mutex_;
  std::list<Guest*> guests_;  // Oldest first.
};

}  // namespace onnxmill
