#include "client/cli/local_converter.h"

#include <chrono>
#include <memory>
#include <utility>
#include <vector>

#include "base/duration.h"
#include "client/conversion_files.h"
#include "client/sample_files.h"
#include "protocol/input_files.h"
#include "worker/handle/handle.h"

namespace onnxmill::cli {
namespace {

absl::StatusOr<std::unique_ptr<Worker>> StartWorker() {
  ABSL_ASSIGN_OR_RETURN(const std::filesystem::path program, FindWorkerProgram());
  return Worker::Start(program);
}

}  // namespace

absl::StatusOr<v1::Report> LocalConverter::Convert(const client::Conversion& conversion) {
  const auto start = Clock::now();
  // It starts up while the files are looked at.
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Worker> starting, StartWorker());
  ABSL_ASSIGN_OR_RETURN(const client::ConversionFiles files,
                        client::ConversionFiles::Open(conversion));
  // In this order, the worker is dead before its output folder is removed.
  const std::unique_ptr<Worker> worker = std::move(starting);

  worker::v1::Job job;
  *job.mutable_inputs() = AsInputFiles(files.inputs());
  *job.mutable_samples() = AsInputFiles(files.samples());
  job.set_output_folder(files.staging_folder().native());
  *job.mutable_passes() = conversion.passes;
  *job.mutable_output() = files.settings();
  *job.mutable_trials() = conversion.trials;
  if (conversion.verify) *job.mutable_verify() = *conversion.verify;

  job.set_threads(threads_);

  const auto watch = [&](const v1::Progress& progress) {
    if (conversion.stop.stop_requested()) return client::Cancelled();
    if (conversion.timeout && Clock::now() - start > *conversion.timeout) {
      return client::TimedOut();
    }
    conversion.on_progress(progress);
    return absl::OkStatus();
  };
  ABSL_ASSIGN_OR_RETURN(worker::v1::JobResult result, worker->Run(job, watch));
  if (conversion.stop.stop_requested()) return client::Cancelled();
  ABSL_RETURN_IF_ERROR(files.Commit(std::vector(result.files().begin(), result.files().end())));
  if (const auto warning = client::WarningAboutSamples(conversion.samples)) {
    result.mutable_report()->add_warnings(*warning);
  }
  return std::move(*result.mutable_report());
}

absl::StatusOr<v1::Capabilities> LocalConverter::GetCapabilities(std::stop_token /*stop*/) {
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Worker> worker, StartWorker());
  return worker->GetCapabilities();
}

absl::StatusOr<worker::v1::JobResult> RunWithoutOutput(
    worker::v1::Job job, const std::stop_token& stop,
    absl::FunctionRef<void(const v1::Progress&)> on_progress) {
  ABSL_ASSIGN_OR_RETURN(const TempFolder spills, TempFolder::CreateInTmp("onnxmill-spill-"));
  job.set_output_folder(spills.path().native());
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Worker> worker, StartWorker());
  return worker->Run(job, [&](const v1::Progress& progress) {
    on_progress(progress);
    return stop.stop_requested() ? client::Cancelled() : absl::OkStatus();
  });
}

absl::StatusOr<v1::Inspection> InspectLocally(const std::filesystem::path& model,
                                              const std::stop_token& stop) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<ModelFile> files,
                        FindModelFiles(model, MissingData::kLeaveOut));
  worker::v1::Job job;
  *job.mutable_inputs() = AsInputFiles(files);
  job.set_inspect(true);
  ABSL_ASSIGN_OR_RETURN(worker::v1::JobResult result,
                        RunWithoutOutput(std::move(job), stop, [](const v1::Progress&) {}));
  return std::move(*result.mutable_inspection());
}

}  // namespace onnxmill::cli
