#include "server/settings.h"

#include <cmath>
#include <functional>
#include <optional>
#include <utility>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/duration.h"
#include "base/parallel.h"
#include "base/size.h"
#include "base/version.h"
#include "protocol/chunks.h"
#include "protocol/message_parts.h"

namespace onnxmill {
namespace {

std::optional<absl::LogSeverity> ParseLogLevel(std::string_view text) {
  using enum absl::LogSeverity;
  for (const absl::LogSeverity level : {kInfo, kWarning, kError}) {
    if (absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(text), absl::LogSeverityName(level))) {
      return level;
    }
  }
  return std::nullopt;
}

// Flags under one heading of the help. Each has a variable too, and a default that is parsed as
// a typed value would be.
class FlagGroup {
 public:
  FlagGroup(CLI::App& app, std::string heading) : app_(app), heading_(std::move(heading)) {}

  template <typename Text>
  CLI::Option* AddText(const std::string& name, const char* type, Text& value, const char* help) {
    // As from a shell variable that is not set. For --token-file, that would let everybody in.
    const auto refuse_empty = [](const std::string& text) {
      return text.empty() ? "it is empty" : "";
    };
    return Finish(app_.add_option(name, value, help))->type_name(type)->check(refuse_empty);
  }

  CLI::Option* AddSwitch(const std::string& name, auto& value, const char* help) {
    return Finish(app_.add_flag(name, value, help));
  }

  void AddCount(const std::string& name, int initial, std::pair<int, int> range,
                const std::function<void(int)>& set, const char* help) {
    Finish(app_.add_option_function<int>(name, set, help))
        ->type_name("N")
        ->check(CLI::Range(range.first, range.second).description(""))
        ->run_callback_for_default()
        ->default_val(initial);
  }

  void AddSize(const std::string& name, const char* initial,
               const std::function<void(uint64_t)>& set, const char* help) {
    AddParsed(name, initial, ParseSize, "a size such as 512MiB", set, help)->type_name("SIZE");
  }

  void AddTime(const std::string& name, const char* initial, const std::function<void(double)>& set,
               const char* help) {
    AddParsed(name, initial, ParseSeconds, "a time such as 90s or 5m", set, help)
        ->type_name("TIME");
  }

  void AddLogLevel(const std::string& name, absl::LogSeverity& level, const char* help) {
    AddParsed<absl::LogSeverity>(
        name, "info", ParseLogLevel, "info, warning or error",
        [&](absl::LogSeverity it) { level = it; }, help)
        ->type_name("LEVEL");
  }

 private:
  template <typename Value>
  CLI::Option* AddParsed(const std::string& name, const char* initial,
                         std::optional<Value> (*parse)(std::string_view), const char* expected,
                         const std::function<void(Value)>& set, const char* help) {
    const auto read = [=](const std::string& text) {
      const std::optional<Value> value = parse(text);
      if (!value) throw CLI::ValidationError(name, absl::StrCat(text, " is not ", expected));
      set(*value);
    };
    if (initial != nullptr) read(initial);
    return Finish(app_.add_option_function<std::string>(name, read, help))
        ->default_str(initial != nullptr ? initial : "");
  }

  CLI::Option* Finish(CLI::Option* option) const {
    const std::string name = absl::StrReplaceAll(option->get_single_name(), {{"-", "_"}});
    return option->group(heading_)->envname("ONNXMILL_" + absl::AsciiStrToUpper(name));
  }

  CLI::App& app_;
  std::string heading_;
};

void DefineService(FlagGroup flags, Settings& settings) {
  flags
      .AddText("--listen", "HOST:PORT", settings.listen,
               "Where to listen; port 0 takes any free one")
      ->default_val("127.0.0.1:50051");
  flags.AddText("--health-listen", "HOST:PORT", settings.health_listen,
                "Where to answer gRPC health probes, in plaintext");
  flags.AddText("--metrics-listen", "HOST:PORT", settings.metrics_listen,
                "Where to serve Prometheus metrics, at /metrics");
  flags.AddTime(
      "--drain-timeout", "25s", [&](double seconds) { settings.drain_seconds = seconds; },
      "How long admitted jobs may go on after SIGTERM");
  flags.AddLogLevel("--log-level", settings.log_level,
                    "The least that is logged: info, warning or error");
  flags.AddText("--runtime", "FILE", settings.runtime,
                "Run models with this library of ONNX Runtime's, not the bundled one");
  flags.AddSwitch("--require-sandbox", settings.require_sandbox,
                  "Refuse to start on a kernel that lacks Landlock or seccomp; on by default off "
                  "loopback or with secrets, and =false turns it off");
}

void DefineCapacity(FlagGroup flags, Settings& settings, int& max_queue) {
  flags.AddCount(
      "--workers", DefaultThreads(), {1, 1024}, [&](int n) { settings.workers = n; },
      "How many jobs run at once");
  flags.AddCount(
      "--threads", DefaultThreads(), {1, 64}, [&](int n) { settings.threads = n; },
      "How many threads each job uses");
  flags.AddCount(
      "--max-queue", 16, {0, 4096}, [&](int n) { max_queue = n; },
      "How many more jobs may be uploading, waiting or downloading");
  flags.AddCount(
      "--max-slow-transfers", 32, {0, 4096}, [&](int n) { settings.max_slow_transfers = n; },
      "How many more may be uploading or downloading at under 1MiB a second");
  flags.AddSize(
      "--quick-worker-memory", "256MiB", [&](uint64_t n) { settings.quick_worker_memory = n; },
      "Of one more worker, for small jobs that do not calibrate; 0 means none");
  flags.AddCount(
      "--max-connections", 4096, {1, 1'000'000}, [&](int n) { settings.max_connections = n; },
      "How many connections may be open");
  flags
      .AddText("--scratch-dir", "DIR", settings.scratch_dir,
               "Where jobs keep their files; best on a disk")
      ->default_val("/var/tmp");
  flags.AddSize("--scratch-budget", nullptr,
                std::bind_front(&v1::Limits::set_scratch_budget_bytes, &settings.limits),
                "The space that all jobs share; by default 90% of what is free at start");
}

void DefineLimits(FlagGroup flags, v1::Limits& limits) {
  using v1::Limits;
  const auto into = [&](auto setter) { return std::bind_front(setter, &limits); };
  flags.AddSize("--max-upload", "2TiB", into(&Limits::set_max_upload_bytes), "All input files");
  flags.AddSize("--max-output", "2TiB", into(&Limits::set_max_output_bytes), "All output files");
  flags.AddCount("--max-files", kMaxFiles, {1, kMaxFiles}, into(&Limits::set_max_files),
                 "Input files");
  flags.AddSize("--max-graph-bytes", "1GiB", into(&Limits::set_max_graph_bytes),
                "The model file without its big tensors");
  flags.AddCount("--max-nodes", 1'000'000, {0, 1'000'000'000}, into(&Limits::set_max_nodes),
                 "Nodes, subgraphs and functions included");
  flags.AddCount("--max-passes", 100, {0, 100'000}, into(&Limits::set_max_passes),
                 "The length of a chain");
  flags.AddSize("--worker-memory", "8GiB", into(&Limits::set_worker_memory_bytes),
                "The memory of each worker");
  flags.AddTime("--job-timeout", "1h", into(&Limits::set_job_timeout_seconds),
                "A job's time on a worker");
  flags.AddTime("--stall-timeout", "60s", into(&Limits::set_stall_timeout_seconds),
                "The wait for a client to send or take a message");
  flags.AddSize("--min-transfer-rate", "64KiB", into(&Limits::set_min_transfer_bytes_per_second),
                "A second; a transfer may fall behind it by the stall timeout");
}

void DefineAccess(FlagGroup flags, Settings& settings) {
  CLI::Option* certificate = flags.AddText("--tls-cert", "FILE", settings.tls.certificate,
                                           "Serve TLS with this PEM certificate chain");
  CLI::Option* key = flags.AddText("--tls-key", "FILE", settings.tls.key, "Its private key");
  certificate->needs(key);
  key->needs(certificate);
  flags
      .AddText("--tls-client-ca", "FILE", settings.tls.client_ca,
               "Require client certificates that this authority signed")
      ->needs(certificate);
  flags.AddText("--token-file", "FILE", settings.token_file,
                "Require one of these bearer tokens; each line is TOKEN or NAME: TOKEN");
  flags.AddSwitch("--allow-plaintext-token", settings.allow_plaintext_token,
                  "Take tokens without TLS off loopback, as behind a mesh that encrypts");
  flags.AddSwitch("--insecure", settings.insecure,
                  "Serve off loopback without TLS, or without knowing the callers");
}

}  // namespace

std::variant<Settings, int> ParseFlags(int argc, char** argv) {
  CLI::App app("Converts ONNX models for clients, over gRPC.", "onnxmill-server");
  app.set_version_flag("--version",
                       absl::StrCat("onnxmill-server ", Version(), " (", BuildCommit(), ")"));
  app.get_formatter()->enable_footer_formatting(false);
  app.footer(
      "Examples:\n"
      "  onnxmill-server --workers 2 --scratch-dir /scratch --scratch-budget 100GiB\n"
      "  onnxmill-server --listen 0.0.0.0:50051 --tls-cert tls.crt --tls-key tls.key "
      "--token-file tokens");
  Settings settings;
  int max_queue = 0;
  DefineService({app, "Service"}, settings);
  DefineCapacity({app, "Capacity"}, settings, max_queue);
  DefineLimits({app, "Limits of a job (0 means none)"}, settings.limits);
  DefineAccess({app, "Access (files are read again when they change)"}, settings);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  settings.limits.set_max_chunk_bytes(kMaxChunkBytes);
  settings.limits.set_max_jobs(settings.workers + max_queue);
  return settings;
}

}  // namespace onnxmill
