#include "client/cli/local_converter.h"

#include <chrono>
#include <memory>
#include <utility>
#include <vector>

#include "base/duration.h"
#include "client/checksums.h"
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

// `request` is a Conversion or an Examination.
absl::StatusOr<worker::v1::JobResult> RunWatched(Worker& worker, const worker::v1::Job& job,
                                                 const auto& request, Clock::time_point start) {
  return worker.Run(job, [&](const v1::Progress& progress) {
    if (request.stop.stop_requested()) return client::Cancelled();
    if (request.timeout && Clock::now() - start > *request.timeout) return client::TimedOut();
    request.on_progress(progress);
    return absl::OkStatus();
  });
}

// What the job spills goes into a temporary folder.
absl::StatusOr<worker::v1::JobResult> RunWithoutOutput(worker::v1::Job job,
                                                       const client::Examination& examination) {
  ABSL_ASSIGN_OR_RETURN(const TempFolder spills, TempFolder::CreateInTmp("onnxmill-spill-"));
  job.set_output_folder(spills.path().native());
  *job.mutable_trials() = examination.trials;
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Worker> worker, StartWorker());
  return RunWatched(*worker, job, examination, Clock::now());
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
  *job.mutable_variants() = conversion.variants;
  *job.mutable_output() = files.settings();
  *job.mutable_trials() = conversion.trials;
  if (conversion.verify) *job.mutable_verify() = *conversion.verify;
  job.set_threads(threads_);

  ABSL_ASSIGN_OR_RETURN(worker::v1::JobResult result, RunWatched(*worker, job, conversion, start));
  const std::vector outputs(result.files().begin(), result.files().end());
  if (conversion.checksums) {
    ABSL_RETURN_IF_ERROR(
        client::AddChecksums(files, outputs, conversion.stop, *result.mutable_report()));
  }
  if (conversion.stop.stop_requested()) return client::Cancelled();
  ABSL_RETURN_IF_ERROR(files.Commit(outputs));
  if (const auto warning = client::WarningAboutSamples(conversion.samples)) {
    result.mutable_report()->add_warnings(*warning);
  }
  return std::move(*result.mutable_report());
}

absl::StatusOr<v1::Capabilities> LocalConverter::GetCapabilities(std::stop_token /*stop*/) {
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Worker> worker, StartWorker());
  return worker->GetCapabilities();
}

absl::StatusOr<v1::Inspection> LocalConverter::Inspect(const client::Examination& examination) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<ModelFile> files,
                        FindModelFiles(examination.model, MissingData::kLeaveOut));
  worker::v1::Job job;
  *job.mutable_inputs() = AsInputFiles(files);
  job.set_inspect(true);
  ABSL_ASSIGN_OR_RETURN(worker::v1::JobResult result,
                        RunWithoutOutput(std::move(job), examination));
  return std::move(*result.mutable_inspection());
}

absl::StatusOr<v1::Report> LocalConverter::Compare(const client::Examination& examination) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<ModelFile> first, FindModelFiles(examination.model));
  ABSL_ASSIGN_OR_RETURN(const std::vector<ModelFile> second, FindModelFiles(examination.other));
  ABSL_ASSIGN_OR_RETURN(const std::vector<ModelFile> samples,
                        client::FindSampleFiles(examination.samples));
  worker::v1::Job job;
  *job.mutable_inputs() = AsInputFiles(first);
  *job.mutable_other() = AsInputFiles(second);
  *job.mutable_samples() = AsInputFiles(samples);
  *job.mutable_verify() = examination.verify;
  job.set_threads(threads_);
  ABSL_ASSIGN_OR_RETURN(worker::v1::JobResult result,
                        RunWithoutOutput(std::move(job), examination));
  if (const auto warning = client::WarningAboutSamples(examination.samples)) {
    result.mutable_report()->mutable_verification()->add_warnings(*warning);
  }
  return std::move(*result.mutable_report());
}

}  // namespace onnxmill::cli
