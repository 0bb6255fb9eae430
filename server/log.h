// The server's log: one line of JSON for each event, on stderr.

#pragma once

#include <string_view>

#include "absl/base/log_severity.h"
#include "onnxmill/log/v1/log.pb.h"

namespace onnxmill {

using LogEntry = log::v1::Entry;
using Severity = absl::LogSeverity;

// From here on, what gRPC has to say is JSON too. Once, in main.
void CaptureLibraryLogs();

// Text in `details` has to be UTF-8.
void Log(Severity severity, std::string_view event, std::string_view message,
         LogEntry details = {});

}  // namespace onnxmill
