#include "client/client.h"

#include "absl/functional/function_ref.h"
#include "absl/random/random.h"
#include "client/job_files.h"
#include "client/remote_job.h"
#include "client/retry.h"
#include "client/rpc.h"
#include "client/withholding.h"
#include "protocol/access.h"
#include "protocol/transport.h"

namespace onnxmill::client {
namespace {

// Makes `call` until it succeeds or is not worth repeating, each time on a new connection.
absl::Status WithRetries(const ClientOptions& options, const std::stop_token& stop,
                         std::optional<Clock::time_point> deadline,
                         absl::FunctionRef<absl::Status(Rpc&)> call) {
  RetryPolicy policy(options.retries, deadline ? *deadline - Clock::now() : kDefaultBusyWait,
                     !IsLoopback(options.address));
  absl::BitGen random;
  while (!stop.stop_requested()) {
    ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Rpc> rpc, Rpc::Open(options, stop, deadline));
    if (policy.needs_a_free_worker()) rpc->context().AddMetadata(kFreeWorkerHeader, "1");
    absl::Status status = rpc->WithJobId(call(*rpc));
    const auto delay = policy.DelayAfter(status, rpc->retry_hint(), random);
    if (!delay) return status;
    rpc.reset();
    if (!HasReason(status, Reason::kNoFreeWorker)) {
      // With no time left for another try, the last error says more than a timeout would.
      if (deadline && Clock::now() + *delay >= *deadline) return status;
      options.on_retry(status, std::chrono::ceil<std::chrono::milliseconds>(*delay));
    }
    Sleep(*delay, stop);
  }
  return Cancelled();
}

}  // namespace

absl::StatusOr<JobResult> Client::Run(const Job& job) {
  Transfer transfer;
  if (job.timeout) transfer.deadline = Clock::now() + *job.timeout;
  ABSL_ASSIGN_OR_RETURN(const JobFiles files, JobFiles::Open(job));
  transfer.takes_copies = !options_.send_all && TakesCopies(job);
  if (!options_.send_all && MayWithhold(job)) {
    ABSL_ASSIGN_OR_RETURN(transfer.withheld, RangesToWithhold(files.inputs()));
  }
  JobResult result;
  const auto call = [&](Rpc& rpc) -> absl::Status {
    ABSL_RETURN_IF_ERROR(files.CheckInputs());
    if (files.converts()) ABSL_RETURN_IF_ERROR(files.ClearStaging());
    absl::StatusOr<JobResult> ended = RunRemoteJob(job, files, transfer, rpc);
    // An input that cannot be opened any more was removed.
    if (HasReason(ended.status(), Reason::kBadPath)) ABSL_RETURN_IF_ERROR(files.CheckInputs());
    ABSL_ASSIGN_OR_RETURN(result, std::move(ended));
    return absl::OkStatus();
  };
  absl::Status status = WithRetries(options_, job.stop, transfer.deadline, call);
  if (HasReason(status, Reason::kWeightsNeeded)) {
    transfer.withheld.clear();
    status = WithRetries(options_, job.stop, transfer.deadline, call);
  }
  ABSL_RETURN_IF_ERROR(status);
  files.AddWarnings(result.report);
  return result;
}

absl::StatusOr<v1::Capabilities> Client::GetCapabilities(std::stop_token stop) {
  v1::GetCapabilitiesResponse response;
  ABSL_RETURN_IF_ERROR(
      WithRetries(options_, stop, Clock::now() + std::chrono::seconds(90), [&](Rpc& rpc) {
        return rpc.Outcome(rpc.stub().GetCapabilities(&rpc.context(), {}, &response));
      }));
  return std::move(*response.mutable_capabilities());
}

std::string JobIdOf(const absl::Status& error) {
  return std::string(error.GetPayload(kJobIdPayload).value_or(absl::Cord()));
}

}  // namespace onnxmill::client
