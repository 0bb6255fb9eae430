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

// Makes `call` with the offer to leave weights out and, if they are needed after all, without it.
absl::Status WithOffer(const ClientOptions& options, const std::stop_token& stop,
                       Transfer& transfer, absl::FunctionRef<absl::Status(Rpc&)> call) {
  absl::Status status = WithRetries(options, stop, transfer.deadline, call);
  if (!HasReason(status, Reason::kWeightsNeeded)) return status;
  transfer.withheld.clear();
  return WithRetries(options, stop, transfer.deadline, call);
}

Transfer TransferWithin(std::optional<std::chrono::milliseconds> timeout) {
  return {.deadline = timeout ? std::optional(Clock::now() + *timeout) : std::nullopt};
}

v1::Start StartOf(const Examination& examination, v1::Task task) {
  v1::Start start;
  start.set_task(task);
  *start.mutable_trials() = examination.trials;
  if (task == v1::TASK_COMPARE) *start.mutable_verify() = examination.verify;
  return start;
}

}  // namespace

absl::StatusOr<v1::Report> Client::Convert(const Conversion& conversion) {
  Transfer transfer = TransferWithin(conversion.timeout);
  ABSL_ASSIGN_OR_RETURN(const ConversionFiles files, ConversionFiles::Open(conversion));
  if (!options_.send_all && !conversion.verify) {
    ABSL_ASSIGN_OR_RETURN(transfer.withheld, RangesToWithhold(files.inputs()));
  }
  v1::Report report;
  const auto call = [&](Rpc& rpc) -> absl::Status {
    ABSL_RETURN_IF_ERROR(files.StartOver());
    absl::StatusOr<v1::Report> result = RunRemoteJob(conversion, files, transfer, rpc);
    // An input that cannot be opened any more was removed.
    if (HasReason(result.status(), Reason::kBadPath)) ABSL_RETURN_IF_ERROR(files.StartOver());
    ABSL_ASSIGN_OR_RETURN(report, std::move(result));
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(WithOffer(options_, conversion.stop, transfer, call));
  if (const auto warning = WarningAboutSamples(conversion.samples)) report.add_warnings(*warning);
  return report;
}

absl::StatusOr<v1::Inspection> Client::Inspect(const Examination& examination) {
  Transfer transfer = TransferWithin(examination.timeout);
  ABSL_ASSIGN_OR_RETURN(const std::vector<ModelFile> files,
                        FindModelFiles(examination.model, MissingData::kLeaveOut));
  if (!options_.send_all) {
    ABSL_ASSIGN_OR_RETURN(transfer.withheld, RangesToWithhold(files));
  }
  std::string bytes;
  const auto receive = [&](const v1::ConvertResponse& response) {
    bytes += response.inspection();
    return bytes.size() > kMaxReportBytes ? OutOfTurn("its report does not end.")
                                          : absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(WithOffer(options_, examination.stop, transfer, [&](Rpc& rpc) {
    bytes.clear();
    Exchange exchange(transfer, rpc, examination.on_progress);
    exchange.Add(files, v1::FILE_ROLE_MODEL, v1::FILE_ROLE_DATA);
    return exchange.Run(StartOf(examination, v1::TASK_INSPECT), receive).status();
  }));
  v1::Inspection inspection;
  if (bytes.empty() || !inspection.ParseFromString(bytes)) {
    return OutOfTurn("it sent no inspection.");
  }
  return inspection;
}

absl::StatusOr<v1::Report> Client::Compare(const Examination& examination) {
  Transfer transfer = TransferWithin(examination.timeout);
  ABSL_ASSIGN_OR_RETURN(const std::vector<ModelFile> first, FindModelFiles(examination.model));
  ABSL_ASSIGN_OR_RETURN(const std::vector<ModelFile> second, FindModelFiles(examination.other));
  ABSL_ASSIGN_OR_RETURN(const std::vector<ModelFile> samples, FindSampleFiles(examination.samples));
  v1::Report report;
  const auto call = [&](Rpc& rpc) -> absl::Status {
    Exchange exchange(transfer, rpc, examination.on_progress);
    exchange.Add(first, v1::FILE_ROLE_MODEL, v1::FILE_ROLE_DATA);
    exchange.Add(second, v1::FILE_ROLE_OTHER_MODEL, v1::FILE_ROLE_OTHER_DATA);
    exchange.Add(samples, v1::FILE_ROLE_SAMPLE, v1::FILE_ROLE_SAMPLE);
    ABSL_ASSIGN_OR_RETURN(
        report, exchange.Run(StartOf(examination, v1::TASK_COMPARE),
                             [](const v1::ConvertResponse&) { return absl::OkStatus(); }));
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(WithRetries(options_, examination.stop, transfer.deadline, call));
  for (const auto* files : {&first, &second}) {
    for (const ModelFile& file : *files) ABSL_RETURN_IF_ERROR(CheckUnchanged(file));
  }
  if (const auto warning = WarningAboutSamples(examination.samples)) {
    report.mutable_verification()->add_warnings(*warning);
  }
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
