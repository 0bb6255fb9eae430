// The server's log: one line of JSON for each event, on stderr.

#pragma once

#include <string_view>

#include "absl/base/log_severity.h"
#include "onnxmill/log/v1/log.pb.h"

namespace onnxmill {

using LogEntry = log::v1::Entry;
using Severity = absl::LogSeverity;

// Once, in main. From here on a thread of its own writes the lines, so a slow reader of stderr
// never stalls a job: past 4,096 waiting lines, new ones are dropped and counted. What gRPC has to
// say is JSON too.
void StartLog(Severity least);
// Writes the lines that wait. Returns false after two seconds if stderr does not take them; the
// program then has to end without its destructors, which would wait too.
[[nodiscard]] bool FinishLog();

// Text in `details` has to be UTF-8.
void Log(Severity severity, std::string_view event, std::string_view message,
         LogEntry details = {});

}  // namespace onnxmill
