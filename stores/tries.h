// When a request to a store is made again.

#pragma once

#include <string>
#include <string_view>

#include "stores/http.h"

namespace onnxmill::stores {

// Fails after a stop request, and past the deadline.
absl::Status CheckGoesOn(const Settings& settings);
// The same, after sleeping for as long as neither comes.
absl::Status Pause(Clock::duration time, const Settings& settings);

// Whether it is throttling, a fault of the store or a lost connection.
bool MayPass(const Response& response);

class Tries {
 public:
  // `url` is what messages call the file.
  Tries(const Settings& settings, const Request& request, std::string_view url)
      : settings_(settings), is_final_(request.is_final), url_(url) {}

  // Fails, with what has gone wrong, once the tries are used up.
  absl::Status WaitAfter(const Response& response);
  void NoteProgress() { failures_ = 0; }

 private:
  const Settings& settings_;
  bool is_final_;
  std::string url_;
  int failures_ = 0;
};

}  // namespace onnxmill::stores
