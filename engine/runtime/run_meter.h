#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <utility>

#include "base/duration.h"

namespace onnxmill {

// Where a run is. Both count from 0.
struct RunPlace {
  size_t sample;
  size_t samples;
  size_t piece;
  size_t pieces;
};

// Turns the places of a stage's runs into progress. Its unit is one sample through one model.
class RunMeter {
 public:
  using Show =
      std::function<void(const RunPlace&, double fraction, std::optional<double> seconds_left)>;

  explicit RunMeter(Show show = [](auto&&...) {}) : show_(std::move(show)) {}

  // Begins a stage. Runs beyond `units` add to it as they come.
  void Expect(size_t units) {
    start_ = Clock::now();
    done_ = 0;
    total_ = static_cast<double>(units);
  }

  // A sample is about to go through a piece.
  void Enter(const RunPlace& place) {
    if (place.sample == 0 && place.piece == 0) {
      total_ = std::max(total_, done_ + static_cast<double>(place.samples));
    }
    const double left = SecondsSince(start_) * std::max(total_ - done_, 0.0);
    show_(place, done_ / total_, done_ > 0 ? std::optional(left / done_) : std::nullopt);
    done_ += 1 / static_cast<double>(place.pieces);
  }

 private:
  Show show_;
  Clock::time_point start_ = Clock::now();
  double done_ = 0;
  double total_ = 0;
};

}  // namespace onnxmill
