#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>

#include "base/duration.h"

namespace onnxmill {

// Where a run is. Both count from 0.
struct RunPlace {
  size_t sample;
  size_t samples;
  size_t piece;
  size_t pieces;
  std::string_view weight;  // One that is being rounded between two runs.
};

// Turns the places of a stage's runs into progress. Its unit is one sample through one model.
class RunMeter {
 public:
  using Show =
      std::function<void(const RunPlace&, double fraction, std::optional<double> seconds_left)>;

  explicit RunMeter(Show show = [](auto&&...) {}) : show_(std::move(show)) {}

  // Begins a stage. Within one, the fraction never falls.
  void Begin() { *this = RunMeter(std::move(show_)); }

  // At least so many more are to come. Runs beyond them add to it as they come.
  void Expect(size_t units) { total_ = std::max(total_, done_ + static_cast<double>(units)); }

  // A sample is about to go through a piece.
  void Enter(const RunPlace& place) {
    if (place.sample == 0 && place.piece == 0) {
      total_ = std::max(total_, done_ + static_cast<double>(place.samples));
    }
    place_ = place;
    Advance(place, 1 / static_cast<double>(place.pieces));
  }

  // Work on a weight begins, which takes about as long as `units` samples.
  void EnterWeight(std::string_view name, double units) {
    RunPlace place = place_;
    place.weight = name;
    Advance(place, units);
  }

  void serialize(auto& archive) { archive(done_, total_, fraction_); }

 private:
  void Advance(const RunPlace& place, double units) {
    total_ = std::max(total_, done_ + units);
    const double left = SecondsSince(start_) * (total_ - done_);
    fraction_ = std::max(fraction_, done_ / total_);
    show_(place, fraction_, done_ > 0 ? std::optional(left / done_) : std::nullopt);
    done_ += units;
  }

  Show show_;
  Clock::time_point start_ = Clock::now();
  RunPlace place_ = {};
  double done_ = 0;
  double total_ = 0;
  double fraction_ = 0;
};

}  // namespace onnxmill
