// Assertions on absl::Status and absl::StatusOr.

#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include "base/error.h"
#include "gmock/gmock.h"

namespace onnxmill {

inline absl::Status StatusOf(const absl::Status& status) { return status; }

template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// Ends the test on an error, also from inside a helper.
inline void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

template <typename T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}

// An error with this reason, whose message contains `text`.
MATCHER_P2(Fails, reason, text, "") {
  const absl::Status status = StatusOf(arg);
  *result_listener << "which is " << status;
  return HasReason(status, reason) && status.message().find(text) != std::string::npos;
}

}  // namespace onnxmill
