#include "client/cli/local_converter.h"

#include <chrono>
#include <memory>
#include <utility>
#include <vector>

#include "client/conversion_files.h"
#include "server/worker/handle.h"

namespace onnxmill::cli {
namespace {

absl::StatusOr<std::unique_ptr<Worker>> StartWorker() {
  ABSL_ASSIGN_OR_RETURN(const std::filesystem::path program, FindWorkerProgram());
  return Worker::Start(program);
}

worker::v1::Job JobOn(std::span<const ModelFile> files,
                      const std::filesystem::path& output_folder) {
  worker::v1::Job job;
  for (const ModelFile& file : files) {
    worker::v1::InputFile& input = *job.add_inputs();
    input.set_name(file.name);
    input.set_path(file.path.native());
  }
  job.set_output_folder(output_folder.native());
  return job;
}

}  // namespace

absl::StatusOr<v1::Report> LocalConverter::Convert(const client::Conversion& conversion) {
  const auto start = std::chrono::steady_clock::now();
  // It starts up while the files are looked at.
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Worker> starting, StartWorker());
  ABSL_ASSIGN_OR_RETURN(const client::ConversionFiles files,
                        client::ConversionFiles::Open(conversion));
  // In this order, the worker is dead before its output folder is removed.
  const std::unique_ptr<Worker> worker = std::move(starting);

  worker::v1::Job job = JobOn(files.inputs(), files.staging_folder());
  *job.mutable_passes() = conversion.passes;
  *job.mutable_output() = files.settings();

  job.set_threads(threads_);

  const auto watch = [&](const v1::Progress& progress) {
    if (conversion.stop.stop_requested()) return client::Cancelled();
    if (conversion.timeout && std::chrono::steady_clock::now() - start > *conversion.timeout) {
      return client::TimedOut();
    }
    conversion.on_progress(progress);
    return absl::OkStatus();
  };
  ABSL_ASSIGN_OR_RETURN(worker::v1::JobResult result, worker->Run(job, watch));
  if (conversion.stop.stop_requested()) return client::Cancelled();
  ABSL_RETURN_IF_ERROR(files.Commit(std::vector(result.files().begin(), result.files().end())));
  return std::move(*result.mutable_report());
}

absl::StatusOr<v1::Capabilities> LocalConverter::GetCapabilities(std::stop_token /*stop*/) {
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Worker> worker, StartWorker());
  return worker->GetCapabilities();
}

absl::StatusOr<v1::Inspection> InspectLocally(const std::filesystem::path& model,
                                              const std::stop_token& stop) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<ModelFile> files,
                        FindModelFiles(model, MissingData::kLeaveOut));
  std::error_code unset;
  const std::filesystem::path temporary = std::filesystem::temp_directory_path(unset);
  ABSL_ASSIGN_OR_RETURN(const TempFolder spills,
                        TempFolder::Create(unset ? "." : temporary, "onnxmill-inspect-"));
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Worker> worker, StartWorker());
  worker::v1::Job job = JobOn(files, spills.path());
  job.set_inspect(true);
  const auto watch = [&](const v1::Progress&) {
    return stop.stop_requested() ? client::Cancelled() : absl::OkStatus();
  };
  ABSL_ASSIGN_OR_RETURN(worker::v1::JobResult result, worker->Run(job, watch));
  return std::move(*result.mutable_inspection());
}

}  // namespace onnxmill::cli
