#include "engine/runtime/timing.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <ctime>
#include <numeric>
#include <semaphore>
#include <thread>
#include <vector>

namespace onnxmill {
namespace {

constexpr size_t kLeastTimedRuns = 3;
constexpr size_t kMostTimedRuns = 15;
constexpr double kEnoughSeconds = 0.4;

double ThreadSeconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + (1e-9 * static_cast<double>(now.tv_nsec));
}

// Each model is in the middle of its own loop over pieces, so each has a thread. Only one of them
// works at a time, and so they may share anything.
class Turns {
 public:
  void Await(size_t side) { may_go_[side].acquire(); }

  void Pass(size_t side) {
    if (is_alone_) return;
    may_go_[1 - side].release();
    Await(side);
  }

  void Leave(size_t side) {
    is_alone_ = true;
    may_go_[1 - side].release();
  }

 private:
  std::array<std::binary_semaphore, 2> may_go_ = {std::binary_semaphore(1),
                                                  std::binary_semaphore(0)};
  bool is_alone_ = false;
};

absl::Status TimeSide(const TimedRun& model, size_t side, Turns& turns, Timing& timing) {
  const auto time_piece = [&](absl::FunctionRef<void()> run) {
    std::vector<double> seconds;
    while (seconds.size() < kLeastTimedRuns ||
           (seconds.size() < kMostTimedRuns &&
            std::reduce(seconds.begin(), seconds.end()) < kEnoughSeconds)) {
      turns.Pass(side);
      const double start = ThreadSeconds();
      run();
      seconds.push_back(ThreadSeconds() - start);
    }
    std::ranges::sort(seconds);
    timing.low += seconds[seconds.size() / 4];
    timing.median += seconds[seconds.size() / 2];
    timing.high += seconds[seconds.size() - 1 - (seconds.size() / 4)];
  };
  turns.Await(side);
  absl::Status status =
      model.runner.Run(model.sample, {.optimize = true, .time = time_piece}).status();
  turns.Leave(side);
  return status;
}

}  // namespace

absl::StatusOr<std::array<Timing, 2>> TimeInTurns(const TimedRun& first, const TimedRun& second) {
  Turns turns;
  std::array<Timing, 2> timings;
  absl::Status of_second;
  std::jthread other([&] { of_second = TimeSide(second, 1, turns, timings[1]); });
  const absl::Status of_first = TimeSide(first, 0, turns, timings[0]);
  other.join();
  ABSL_RETURN_IF_ERROR(of_first);
  ABSL_RETURN_IF_ERROR(of_second);
  return timings;
}

}  // namespace onnxmill
