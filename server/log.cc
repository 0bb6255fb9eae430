#include "server/log.h"

#include <pthread.h>

#include <csignal>
#include <future>
#include <memory>
#include <string>
#include <thread>
#include <utility>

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
#include "spdlog/async.h"
#include "spdlog/sinks/stdout_sinks.h"
#include "spdlog/spdlog.h"

namespace onnxmill {
namespace {

constexpr size_t kMaxWaitingLines = 4096;
constexpr std::chrono::seconds kLastWait{2};

class GrpcSink final : public absl::LogSink {
 public:
  void Send(const absl::LogEntry& entry) override {
    Log(entry.log_severity(), "grpc", entry.text_message());
  }
};

spdlog::level::level_enum LevelOf(Severity severity) {
  if (severity == Severity::kInfo) return spdlog::level::info;
  return severity == Severity::kWarning ? spdlog::level::warn : spdlog::level::err;
}

void Write(spdlog::logger& logger, Severity severity, std::string_view event,
           std::string_view message, LogEntry details) {
  details.set_time(absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone()));
  details.set_level(absl::AsciiStrToLower(absl::LogSeverityName(severity)));
  details.set_event(event);
  details.set_message(Printable(absl::StrReplaceAll(message, {{"\n", " "}})));
  std::string line;
  google::protobuf::json::MessageToJsonString(details, &line, {.preserve_proto_field_names = true})
      .IgnoreError();
  logger.log(LevelOf(severity), line);
}

// Once there is room again, says how many lines there was none for.
void ReportDroppedLines(spdlog::logger& logger) {
  const auto queue = spdlog::thread_pool();
  const size_t dropped = queue != nullptr ? queue->discard_counter() : 0;
  if (dropped == 0 || queue->queue_size() > kMaxWaitingLines / 2) return;
  queue->reset_discard_counter();
  Write(logger, Severity::kError, "dropped",
        absl::StrCat(Plural(dropped, "line"),
                     " of this log went unwritten: stderr was read too slowly"),
        {});
}

}  // namespace

void StartLog(Severity least) {
  // The thread inherits this mask, and so leaves signals to the SignalWatcher.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  spdlog::init_thread_pool(kMaxWaitingLines, 1);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);

  spdlog::set_default_logger(std::make_shared<spdlog::async_logger>(
      "server", std::make_shared<spdlog::sinks::stderr_sink_mt>(), spdlog::thread_pool(),
      spdlog::async_overflow_policy::discard_new));
  spdlog::set_pattern("%v");
  spdlog::set_level(LevelOf(least));

  static absl::NoDestructor<GrpcSink> sink;
  absl::InitializeLog();
  absl::SetStderrThreshold(Severity::kFatal);
  absl::AddLogSink(sink.get());
}

bool FinishLog() {
  std::packaged_task<void()> drain(spdlog::shutdown);
  const std::future<void> drained = drain.get_future();
  std::thread(std::move(drain)).detach();
  return drained.wait_for(kLastWait) == std::future_status::ready;
}

void Log(Severity severity, std::string_view event, std::string_view message, LogEntry details) {
  const std::shared_ptr<spdlog::logger> logger = spdlog::default_logger();
  if (logger == nullptr) return;
  ReportDroppedLines(*logger);
  if (!logger->should_log(LevelOf(severity))) return;
  Write(*logger, severity, event, message, std::move(details));
}

}  // namespace onnxmill
