#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <semaphore>
#include <stop_token>
#include <utility>

#include "base/process.h"
#include "base/size.h"
#include "base/text.h"
#include "base/version.h"
#include "protocol/certificates.h"
#include "server/credentials.h"
#include "server/exposure.h"
#include "server/listener.h"
#include "server/log.h"
#include "server/service.h"
#include "server/settings.h"

namespace onnxmill {
namespace {

// For calls that have ended to get their status out.
constexpr std::chrono::seconds kFarewell{1};

Bounds BoundsFor(const Settings& settings, uint64_t descriptors) {
  // Calls that are refused, or that ask for the capabilities, need a thread for a moment.
  constexpr uint32_t kSpareThreads = 256;
  const uint32_t jobs = settings.limits.max_jobs() + 1 + settings.max_slow_transfers;
  // The jobs' files and workers must not go without.
  const uint64_t others = std::min<uint64_t>(128 + (4 * jobs), descriptors / 2);
  return {.connections =
              static_cast<int>(std::min<uint64_t>(settings.max_connections, descriptors - others)),
          .threads = static_cast<int>(jobs + kLobbySeats + kSpareThreads),
          .idle_seconds = settings.limits.stall_timeout_seconds()};
}

v1::Capabilities Describe(const WorkerPool& pool, const Scratch& scratch,
                          const Settings& settings) {
  v1::Capabilities capabilities = pool.capabilities();
  v1::Limits& limits = *capabilities.mutable_limits();
  limits.set_scratch_budget_bytes(scratch.free_at_start() / 10 * 9);
  limits.MergeFrom(settings.limits);
  return capabilities;
}

absl::Status Serve(const Settings& settings) {
  // The first signal begins the drain, and a second one cuts it short.
  std::binary_semaphore signalled(0);
  std::stop_source hurry;
  const SignalWatcher signals([&, count = 0]() mutable {
    if (++count == 1) return signalled.release();
    hurry.request_stop();
  });

  const Bounds bounds = BoundsFor(settings, RaiseDescriptorLimit());
  ABSL_RETURN_IF_ERROR(CheckAccessSettings(settings));
  ABSL_ASSIGN_OR_RETURN(const Credentials credentials, Credentials::Open(settings.tls));
  std::optional<Listener> probes;
  if (!settings.health_listen.empty()) {
    ABSL_ASSIGN_OR_RETURN(probes, ListenForProbes(settings.health_listen));
  }
  ABSL_ASSIGN_OR_RETURN(const Scratch scratch, Scratch::Open(settings.scratch_dir));
  ABSL_ASSIGN_OR_RETURN(const WorkerProgram program, FindWorkerProgram(settings.runtime));
  ABSL_ASSIGN_OR_RETURN(const auto pool,
                        WorkerPool::Start(program, settings.workers, settings.quick_worker_memory));
  const std::string_view gap = GapIn(pool->capabilities().sandbox());
  ABSL_RETURN_IF_ERROR(CheckSandbox(pool->capabilities().sandbox(), settings));
  ServerState state(settings, Describe(*pool, scratch, settings), scratch, *pool);
  ConversionService service(state);

  LogEntry addresses;
  if (!settings.metrics_listen.empty()) {
    ABSL_ASSIGN_OR_RETURN(const int port, state.metrics.Serve(settings.metrics_listen));
    addresses.set_metrics_address(Printable(WithPort(settings.metrics_listen, port)));
  }
  ABSL_ASSIGN_OR_RETURN(const Listener jobs,
                        ListenForJobs(settings.listen, credentials.get(), bounds, service));
  addresses.set_address(Printable(jobs.address));
  if (probes) {
    addresses.set_health_address(Printable(probes->address));
    probes->server->GetHealthCheckService()->SetServingStatus("", true);
  }
  Log(Severity::kInfo, "listening",
      absl::StrCat("onnxmill-server ", Version(), " with ", Plural(settings.workers, "worker"),
                   " and ", FormatSize(state.limits().scratch_budget_bytes()), " of scratch space",
                   gap.empty() ? ", in a sandbox" : ""),
      std::move(addresses));
  if (!gap.empty()) Log(Severity::kWarning, "sandbox", gap);
  if (bounds.connections < settings.max_connections) {
    Log(Severity::kWarning, "limits",
        absl::StrCat("the limit on open files leaves room for only ",
                     Plural(bounds.connections, "connection")));
  }

  signalled.acquire();
  state.admission.Close();
  jobs.server->GetHealthCheckService()->Shutdown();
  if (probes) probes->server->GetHealthCheckService()->SetServingStatus("", false);
  Log(Severity::kInfo, "draining",
      absl::StrCat(Plural(state.admission.load().jobs, "job"), " may go on for ",
                   FormatSeconds(settings.drain_seconds), ", or until the next signal"));
  state.admission.WaitUntilEmpty(Clock::now() + FromSeconds(settings.drain_seconds),
                                 hurry.get_token());
  state.is_stopping = true;
  jobs.server->Shutdown(std::chrono::system_clock::now() + kFarewell);
  if (probes) probes->server->Shutdown(std::chrono::system_clock::now());
  Log(Severity::kInfo, "stopped", "");
  return absl::OkStatus();
}

}  // namespace
}  // namespace onnxmill

int main(int argc, char** argv) {
  onnxmill::SetUpProcess();
  onnxmill::SetUpTls();
  const std::variant<onnxmill::Settings, int> parsed = onnxmill::ParseFlags(argc, argv);
  if (const int* exit_code = std::get_if<int>(&parsed)) return *exit_code;
  const auto& settings = std::get<onnxmill::Settings>(parsed);
  onnxmill::StartLog(settings.log_level);
  const absl::Status status = onnxmill::Serve(settings);
  if (!status.ok()) onnxmill::Log(onnxmill::Severity::kError, "failed", status.message());
  if (!onnxmill::FinishLog()) std::_Exit(onnxmill::ExitCode(status));
  return onnxmill::ExitCode(status);
}
