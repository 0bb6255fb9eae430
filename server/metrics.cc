#include "server/metrics.h"

#include <exception>
#include <functional>
#include <utility>
#include <vector>

#include "base/text.h"
#include "prometheus/counter.h"
#include "prometheus/exposer.h"
#include "prometheus/gauge.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"

namespace onnxmill {
namespace {

prometheus::Histogram::BucketBoundaries TimeBuckets() {
  return {0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000};
}

}  // namespace

struct Metrics::Instruments final : prometheus::Collectable {
  template <typename Metric>
  prometheus::Family<Metric>& Declare(prometheus::detail::Builder<Metric> builder,
                                      const std::string& name, const std::string& help) {
    return builder.Name("onnxmill_" + name).Help(help).Register(registry);
  }

  void AddGauge(const std::string& name, const std::string& help, std::function<uint64_t()> read) {
    gauges.emplace_back(&Declare(prometheus::BuildGauge(), name, help).Add({}), std::move(read));
  }

  std::vector<prometheus::MetricFamily> Collect() const override {
    for (const auto& [gauge, read] : gauges) gauge->Set(static_cast<double>(read()));
    return registry.Collect();
  }

  prometheus::Registry registry;
  std::vector<std::pair<prometheus::Gauge*, std::function<uint64_t()>>> gauges;
  prometheus::Family<prometheus::Counter>& jobs =
      Declare(prometheus::BuildCounter(), "jobs_total", "Calls that ended, by OK or reason.");
  prometheus::Family<prometheus::Counter>& client_jobs = Declare(
      prometheus::BuildCounter(), "client_jobs_total", "The same, by the name of the token.");
  prometheus::Family<prometheus::Counter>& client_work =
      Declare(prometheus::BuildCounter(), "client_worker_seconds_total",
              "The time on workers, by the name of the token.");
  prometheus::Counter& received =
      Declare(prometheus::BuildCounter(), "received_bytes_total", "Input that arrived.").Add({});
  prometheus::Counter& sent =
      Declare(prometheus::BuildCounter(), "sent_bytes_total", "Output that was sent.").Add({});
  prometheus::Histogram& wait =
      Declare(prometheus::BuildHistogram(), "queue_wait_seconds", "The wait for a worker.")
          .Add({}, TimeBuckets());
  prometheus::Histogram& job_time =
      Declare(prometheus::BuildHistogram(), "job_seconds", "Calls that succeeded, start to end.")
          .Add({}, TimeBuckets());
  prometheus::Family<prometheus::Histogram>& pass_time =
      Declare(prometheus::BuildHistogram(), "pass_seconds", "Each pass of a job that succeeded.");
};

struct Metrics::Endpoint : prometheus::Exposer {
  using Exposer::Exposer;
};

Metrics::Metrics(const v1::Limits& limits, Admission& admission, const WorkerPool& pool)
    : instruments_(std::make_shared<Instruments>()) {
  Instruments& all = *instruments_;
  all.AddGauge("jobs_admitted", "Jobs that are uploading, waiting, running or downloading.",
               [&admission] { return admission.load().jobs; });
  all.AddGauge("queue_depth", "Jobs that wait for a worker, or were refused and are expected back.",
               [&] { return pool.load().waiting + admission.load().refused; });
  all.AddGauge("jobs_refused", "Jobs that were refused and are expected back.",
               [&admission] { return admission.load().refused; });
  all.AddGauge("slow_transfers", "Jobs that upload or download at under 1 MiB a second.",
               [&admission] { return admission.load().slow_transfers; });
  all.AddGauge("workers", "The size of the pool.", [&pool] { return pool.size(); });
  all.AddGauge("workers_busy", "Workers that run a job.", [&pool] { return pool.load().busy; });
  all.AddGauge("oldest_job_seconds", "How long the longest of the running jobs has had its worker.",
               [&pool] { return static_cast<uint64_t>(pool.load().oldest_seconds); });
  all.AddGauge("scratch_reserved_bytes", "The scratch space that jobs hold.",
               [&admission] { return admission.load().reserved_bytes; });
  all.AddGauge("scratch_budget_bytes", "The scratch space that jobs may hold.",
               [budget = limits.scratch_budget_bytes()] { return budget; });
  // rate() misses the first increase of a series that did not exist before.
  for (const char* outcome :
       {"OK", "BUSY", "WORKER_CRASHED", "PASS_BROKE_MODEL", "IO_ERROR", "SERVER_DISK_FULL"}) {
    all.jobs.Add({{"outcome", outcome}});
  }
}

Metrics::~Metrics() = default;

absl::StatusOr<int> Metrics::Serve(const std::string& address) {
  try {
    endpoint_ = std::make_unique<Endpoint>(address);
  } catch (const std::exception&) {
    return Error(Reason::kBadUsage, "cannot listen on ", Quote(address),
                 ".\nGive --metrics-listen a HOST:PORT of this machine that is not in use.");
  }
  endpoint_->RegisterCollectable(instruments_);
  return endpoint_->GetListeningPorts().front();
}

void Metrics::CountReceived(uint64_t bytes) {
  instruments_->received.Increment(static_cast<double>(bytes));
}

void Metrics::CountSent(uint64_t bytes) {
  instruments_->sent.Increment(static_cast<double>(bytes));
}

void Metrics::CountWait(double seconds) { instruments_->wait.Observe(seconds); }

void Metrics::CountPass(std::string_view name, double seconds) {
  instruments_->pass_time.Add({{"pass", std::string(name)}}, TimeBuckets()).Observe(seconds);
}

void Metrics::CountWork(const std::string& client, double seconds) {
  if (!client.empty()) instruments_->client_work.Add({{"client", client}}).Increment(seconds);
}

void Metrics::CountJob(const std::string& client, const std::string& outcome, double seconds) {
  if (!client.empty()) {
    instruments_->client_jobs.Add({{"client", client}, {"outcome", outcome}}).Increment();
  }
  instruments_->jobs.Add({{"outcome", outcome}}).Increment();
  if (outcome == "OK") instruments_->job_time.Observe(seconds);
}

}  // namespace onnxmill
