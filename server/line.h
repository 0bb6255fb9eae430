#pragma once

#include <chrono>
#include <cstdint>
#include <list>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "base/duration.h"

namespace onnxmill {

// What a job asks of the server.
struct Demand {
  uint64_t input = 0;
  uint64_t allowance = 0;  // What its worker may write. It gets at least as much as its input.
  uint64_t key = 0;        // The same for each try of a job.
  std::string client;      // The name of its token.
  bool is_quick = false;   // Whether the quick worker may take it.
  bool needs_a_free_worker = false;  // Otherwise it would rather ask another replica.

  uint64_t bytes() const { return input + allowance; }
};

// The jobs that were refused and are expected back, oldest first. One thread at a time.
class Line {
 public:
  // Clients come back within 1.5 s.
  static constexpr std::chrono::seconds kLongestAbsence{4};
  // Then the head goes to the back, so that a job which waits for long ones does not stop all.
  static constexpr std::chrono::seconds kLongestTurn{60};
  static constexpr size_t kMostPlaces = 4096;

  struct Place {
    Demand demand;
    Clock::time_point last_try;
    // A job that was refused only once may never come back, so nothing is held for it.
    bool is_firm = false;
    std::optional<Clock::time_point> head_since;
  };

  // Forgets those that stayed away, and ends turns that have run out.
  void Advance(Clock::time_point now);

  // Notes another try. Null unless the job has a place.
  const Place* Return(uint64_t key, Clock::time_point now);
  // A job that has a place keeps it.
  void Join(const Demand& demand, bool is_firm, Clock::time_point now);
  void Leave(uint64_t key);

  // The place that room is held for: the oldest of those whose clients have the fewest jobs.
  const Place* Head(absl::FunctionRef<size_t(const std::string& client)> jobs_of,
                    Clock::time_point now);

  size_t size() const { return places_.size(); }

 private:
  std::list<Place>::iterator Find(uint64_t key);

  std::list<Place> places_;
};

}  // namespace onnxmill
