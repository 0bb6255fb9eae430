#include "server/log.h"

#include <cstdio>
#include <string>

#include "absl/base/no_destructor.h"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "base/text.h"
#include "google/protobuf/json/json.h"

namespace onnxmill {
namespace {

class JsonSink final : public absl::LogSink {
 public:
  void Send(const absl::LogEntry& entry) override {
    Log(entry.log_severity(), "grpc", entry.text_message());
  }
};

}  // namespace

void CaptureLibraryLogs() {
  static absl::NoDestructor<JsonSink> sink;
  absl::InitializeLog();
  absl::SetStderrThreshold(Severity::kFatal);
  absl::AddLogSink(sink.get());
}

void Log(Severity severity, std::string_view event, std::string_view message, LogEntry details) {
  details.set_time(absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone()));
  details.set_level(absl::AsciiStrToLower(absl::LogSeverityName(severity)));
  details.set_event(event);
  details.set_message(Printable(absl::StrReplaceAll(message, {{"\n", " "}})));
  std::string line;
  google::protobuf::json::MessageToJsonString(details, &line, {.preserve_proto_field_names = true})
      .IgnoreError();
  line += '\n';
  std::fwrite(line.data(), 1, line.size(), stderr);  // In one piece, whatever other threads write.
}

}  // namespace onnxmill
