#include "client/converter.h"

#include <utility>

#include "base/text.h"
#include "client/folder_job.h"
#include "files/store.h"

namespace onnxmill::client {
namespace {

// `request` is a Conversion or an Examination.
Job JobOf(const auto& request, v1::Task task, const std::filesystem::path& input,
          const std::filesystem::path& target) {
  Job job = {.input = input,
             .target = target,
             .samples = request.samples,
             .on_progress = request.on_progress,
             .stop = request.stop,
             .timeout = request.timeout,
             .only = request.only};
  job.start.set_task(task);
  *job.start.mutable_trials() = request.trials;
  return job;
}

}  // namespace

absl::StatusOr<JobResult> Converter::RunOnFileOrFolder(const Job& job) {
  if (IsFolder(job.input)) return RunFolderJob(job, *this);
  if (job.only.empty()) return Run(job);
  return Error(Reason::kBadUsage, "`only` chooses among the models of a folder, and ",
               Quote(job.input.native()), " is none.");
}

Job JobOf(const Conversion& conversion) {
  Job job = JobOf(conversion, v1::TASK_UNSPECIFIED, conversion.input, conversion.output);
  *job.start.mutable_passes() = conversion.passes;
  *job.start.mutable_variants() = conversion.variants;
  *job.start.mutable_output() = conversion.layout;
  if (conversion.verify) *job.start.mutable_verify() = *conversion.verify;
  job.start.set_no_verify(conversion.no_verify);
  job.checksums = conversion.checksums;
  job.left_out = conversion.left_out;
  job.written = conversion.written;
  return job;
}

absl::StatusOr<v1::Report> Converter::Convert(const Conversion& conversion) {
  ABSL_ASSIGN_OR_RETURN(JobResult result, RunOnFileOrFolder(JobOf(conversion)));
  return std::move(result.report);
}

absl::StatusOr<v1::Inspection> Converter::Inspect(const Examination& examination) {
  Job job = JobOf(examination, v1::TASK_INSPECT, examination.model, {});
  job.samples.clear();
  ABSL_ASSIGN_OR_RETURN(JobResult result, RunOnFileOrFolder(job));
  return std::move(result.inspection);
}

absl::StatusOr<v1::Report> Converter::Compare(const Examination& examination) {
  Job job = JobOf(examination, v1::TASK_COMPARE, examination.model, examination.other);
  *job.start.mutable_verify() = examination.verify;
  ABSL_ASSIGN_OR_RETURN(JobResult result, RunOnFileOrFolder(job));
  return std::move(result.report);
}

}  // namespace onnxmill::client
