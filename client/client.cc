#include "client/client.h"

#include "absl/functional/function_ref.h"
#include "absl/random/random.h"
#include "client/conversion_files.h"
#include "client/remote_job.h"
#include "client/retry.h"
#include "client/rpc.h"
#include "client/sample_files.h"
#include "client/withholding.h"

namespace onnxmill::client {
namespace {

// Makes `call` until it succeeds or is not worth repeating, each time on a new connection.
absl::Status WithRetries(const ClientOptions& options, const std::stop_token& stop,
                         std::optional<Clock::time_point> deadline,
                         absl::FunctionRef<absl::Status(Rpc&)> call) {
  const Clock::time_point start = Clock::now();
  RetryPolicy policy(options.retries, deadline ? *deadline - start : kDefaultBusyWait);
  absl::BitGen random;
  while (!stop.stop_requested()) {
    ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Rpc> rpc, Rpc::Open(options, stop, deadline));
    absl::Status status = rpc->WithJobId(call(*rpc));
    const auto delay = policy.DelayAfter(status, rpc->retry_hint(), Clock::now() - start, random);
    // With no time left for another try, the last error says more than a timeout would.
    if (!delay || (deadline && Clock::now() + *delay >= *deadline)) return status;
    rpc.reset();
    options.on_retry(status, std::chrono::ceil<std::chrono::milliseconds>(*delay));
    Sleep(*delay, stop);
  }
  return Cancelled();
}

}  // namespace

absl::StatusOr<v1::Report> Client::Convert(const Conversion& conversion) {
  Transfer transfer;
  if (conversion.timeout) transfer.deadline = Clock::now() + *conversion.timeout;
  ABSL_ASSIGN_OR_RETURN(const ConversionFiles files, ConversionFiles::Open(conversion));
  if (!options_.send_all && !conversion.verify) {
    ABSL_ASSIGN_OR_RETURN(transfer.withheld, RangesToWithhold(files.inputs()));
  }
  v1::Report report;
  const auto call = [&](Rpc& rpc) -> absl::Status {
    ABSL_RETURN_IF_ERROR(files.StartOver());
    ABSL_ASSIGN_OR_RETURN(report, RunRemoteJob(conversion, files, transfer, rpc));
    return absl::OkStatus();
  };
  absl::Status status = WithRetries(options_, conversion.stop, transfer.deadline, call);
  if (HasReason(status, Reason::kWeightsNeeded)) {
    transfer.withheld.clear();
    status = WithRetries(options_, conversion.stop, transfer.deadline, call);
  }
  ABSL_RETURN_IF_ERROR(status);
  if (const auto warning = WarningAboutSamples(conversion.samples)) report.add_warnings(*warning);
  return report;
}

absl::StatusOr<v1::Capabilities> Client::GetCapabilities(std::stop_token stop) {
  v1::GetCapabilitiesResponse response;
  ABSL_RETURN_IF_ERROR(
      WithRetries(options_, stop, Clock::now() + std::chrono::seconds(30), [&](Rpc& rpc) {
        return rpc.Outcome(rpc.stub().GetCapabilities(&rpc.context(), {}, &response));
      }));
  return std::move(*response.mutable_capabilities());
}

std::string JobIdOf(const absl::Status& error) {
  return std::string(error.GetPayload(kJobIdPayload).value_or(absl::Cord()));
}

}  // namespace onnxmill::client
