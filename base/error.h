// Errors as users see them: a canonical code, a stable reason, a message and a CLI exit code.

#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"  // IWYU pragma: export
#include "absl/status/statusor.h"       // IWYU pragma: export
#include "absl/strings/str_cat.h"

namespace onnxmill {

// Why something failed. The table in error.cc gives each reason its public name and its codes.
enum class Reason : uint8_t {
  kNotAModel,
  kTruncatedModel,
  kInvalidModel,
  kInvalidTensor,
  kMissingDataFile,
  kShortDataFile,
  kBadLocation,
  kBadPath,
  kProtocolMisuse,
  kInputChanged,
  kWeightsNeeded,
  kCannotConvert,
  kCheckFailed,
  kBadSample,
  kOutputsDiffer,
  kNotVerified,
  kLimitExceeded,
  kDiskFull,
  kUnauthenticated,
  kStoreRefused,
  kBadUsage,
  kUnknownPass,
  kBadOption,
  kUnreachable,
  kStoreUnavailable,
  kServerDiskFull,
  kBusy,
  kNoFreeWorker,
  kDraining,
  kChecksumMismatch,
  kTimeout,
  kStalled,
  kIoError,
  kWorkerCrashed,
  kPassBrokeModel,
  kInternal,
  kCancelled,
};

// An error that came from another process, whose reason may be newer than this program.
// The message is made printable and cut to fit a gRPC trailer.
absl::Status ErrorFromPeer(absl::StatusCode code, std::string_view reason,
                           std::string_view message);

absl::Status Error(Reason reason, std::string_view message);

// A message says what is wrong and where; a second line says what to do. Names go through Quote().
// A setting of the caller's is written as in `max_error`, and the CLI puts its flag in that place.
template <typename... Pieces>
  requires(sizeof...(Pieces) > 1)
absl::Status Error(Reason reason, const Pieces&... pieces) {
  return Error(reason, absl::StrCat(pieces...));
}

// The same error, with `context` and a colon before its message.
absl::Status WithContext(const absl::Status& error, std::string_view context);

bool HasReason(const absl::Status& status, Reason reason);

// The public name of an error's reason, such as "NOT_A_MODEL"; failing that, of its code.
std::string ReasonName(const absl::Status& error);

int ExitCode(const absl::Status& status);

}  // namespace onnxmill
