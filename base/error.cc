#include "base/error.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/cord.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/text.h"

namespace onnxmill {
namespace {

constexpr std::string_view kReasonPayload = "onnxmill/reason";
constexpr size_t kMaxMessageBytes = 1000;
constexpr size_t kMaxReasonBytes = 64;

struct Row {
  Reason reason;
  std::string_view name;
  absl::StatusCode code;
  int exit_code;
};

using Code = absl::StatusCode;

// Public contract. The first row with a code also gives the exit code of unknown reasons.
constexpr auto kRows = std::to_array<Row>({
    {Reason::kNotAModel, "NOT_A_MODEL", Code::kInvalidArgument, 1},
    {Reason::kTruncatedModel, "TRUNCATED_MODEL", Code::kInvalidArgument, 1},
    {Reason::kInvalidModel, "INVALID_MODEL", Code::kInvalidArgument, 1},
    {Reason::kInvalidTensor, "INVALID_TENSOR", Code::kInvalidArgument, 1},
    {Reason::kMissingDataFile, "MISSING_DATA_FILE", Code::kInvalidArgument, 1},
    {Reason::kShortDataFile, "SHORT_DATA_FILE", Code::kInvalidArgument, 1},
    {Reason::kBadLocation, "BAD_LOCATION", Code::kInvalidArgument, 1},
    {Reason::kBadPath, "BAD_PATH", Code::kInvalidArgument, 1},
    {Reason::kProtocolMisuse, "PROTOCOL_MISUSE", Code::kInvalidArgument, 1},
    {Reason::kBadSample, "BAD_SAMPLE", Code::kInvalidArgument, 1},
    {Reason::kInputChanged, "INPUT_CHANGED", Code::kFailedPrecondition, 1},
    {Reason::kWeightsNeeded, "WEIGHTS_NEEDED", Code::kFailedPrecondition, 1},
    {Reason::kCannotConvert, "CANNOT_CONVERT", Code::kFailedPrecondition, 1},
    {Reason::kCheckFailed, "CHECK_FAILED", Code::kFailedPrecondition, 1},
    {Reason::kOutputsDiffer, "OUTPUTS_DIFFER", Code::kFailedPrecondition, 1},
    {Reason::kLimitExceeded, "LIMIT_EXCEEDED", Code::kResourceExhausted, 1},
    {Reason::kDiskFull, "DISK_FULL", Code::kResourceExhausted, 1},
    {Reason::kUnauthenticated, "UNAUTHENTICATED", Code::kUnauthenticated, 1},
    {Reason::kStoreRefused, "STORE_REFUSED", Code::kPermissionDenied, 1},
    {Reason::kBadUsage, "BAD_USAGE", Code::kInvalidArgument, 2},
    {Reason::kUnknownPass, "UNKNOWN_PASS", Code::kInvalidArgument, 2},
    {Reason::kBadOption, "BAD_OPTION", Code::kInvalidArgument, 2},
    {Reason::kUnreachable, "UNREACHABLE", Code::kUnavailable, 3},
    {Reason::kStoreUnavailable, "STORE_UNAVAILABLE", Code::kUnavailable, 3},
    {Reason::kServerDiskFull, "SERVER_DISK_FULL", Code::kUnavailable, 3},
    {Reason::kBusy, "BUSY", Code::kUnavailable, 3},
    {Reason::kNoFreeWorker, "NO_FREE_WORKER", Code::kUnavailable, 3},
    {Reason::kDraining, "DRAINING", Code::kUnavailable, 3},
    {Reason::kChecksumMismatch, "CHECKSUM_MISMATCH", Code::kDataLoss, 3},
    {Reason::kTimeout, "TIMEOUT", Code::kDeadlineExceeded, 3},
    {Reason::kStalled, "STALLED", Code::kDeadlineExceeded, 3},
    {Reason::kNotVerified, "NOT_VERIFIED", Code::kFailedPrecondition, 4},
    {Reason::kIoError, "IO_ERROR", Code::kInternal, 5},
    {Reason::kWorkerCrashed, "WORKER_CRASHED", Code::kInternal, 5},
    {Reason::kPassBrokeModel, "PASS_BROKE_MODEL", Code::kInternal, 5},
    {Reason::kInternal, "INTERNAL_ERROR", Code::kInternal, 5},
    {Reason::kCancelled, "CANCELLED", Code::kCancelled, 130},
});

const Row& RowOf(Reason reason) { return *std::ranges::find(kRows, reason, &Row::reason); }

std::string PrintableLines(std::string_view message) {
  std::vector<std::string> lines;
  for (std::string_view line : absl::StrSplit(message, '\n')) lines.push_back(Printable(line));
  return Shorten(absl::StrJoin(lines, "\n"), kMaxMessageBytes);
}

}  // namespace

absl::Status ErrorFromPeer(absl::StatusCode code, std::string_view reason,
                           std::string_view message) {
  absl::Status error(code == Code::kOk ? Code::kUnknown : code, PrintableLines(message));
  if (!reason.empty()) {
    error.SetPayload(kReasonPayload, absl::Cord(Shorten(Printable(reason), kMaxReasonBytes)));
  }
  return error;
}

absl::Status Error(Reason reason, std::string_view message) {
  const Row& row = RowOf(reason);
  return ErrorFromPeer(row.code, row.name, message);
}

absl::Status WithContext(const absl::Status& error, std::string_view context) {
  return ErrorFromPeer(error.code(), ReasonName(error),
                       absl::StrCat(context, ": ", error.message()));
}

bool HasReason(const absl::Status& status, Reason reason) {
  return status.GetPayload(kReasonPayload) == RowOf(reason).name;
}

std::string ReasonName(const absl::Status& error) {
  const auto payload = error.GetPayload(kReasonPayload);
  return payload ? std::string(*payload) : absl::StatusCodeToString(error.code());
}

int ExitCode(const absl::Status& status) {
  if (status.ok()) return 0;
  const auto* row = std::ranges::find(kRows, ReasonName(status), &Row::name);
  if (row == kRows.end()) row = std::ranges::find(kRows, status.code(), &Row::code);
  return row == kRows.end() ? 1 : row->exit_code;
}

}  // namespace onnxmill
