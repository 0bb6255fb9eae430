#include "client/cli/local_converter.h"

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "base/duration.h"
#include "base/process.h"
#include "base/size.h"
#include "client/checksums.h"
#include "client/job_files.h"
#include "protocol/input_files.h"
#include "worker/handle/handle.h"

namespace onnxmill::cli {
namespace {

absl::StatusOr<std::unique_ptr<Worker>> StartWorker(const std::filesystem::path& runtime) {
  ABSL_ASSIGN_OR_RETURN(const WorkerProgram program, FindWorkerProgram(runtime));
  return Worker::Start(program);
}

}  // namespace

absl::StatusOr<client::JobResult> LocalConverter::Run(const client::Job& job) {
  const auto start = Clock::now();
  // It starts up while the files are looked at.
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Worker> starting, StartWorker(runtime_));
  ABSL_ASSIGN_OR_RETURN(const client::JobFiles files, client::JobFiles::Open(job));
  std::optional<TempFolder> spills;
  if (!files.converts()) {
    ABSL_ASSIGN_OR_RETURN(TempFolder folder, TempFolder::CreateInTmp("onnxmill-spill-"));
    spills.emplace(std::move(folder));
  }
  // In this order, the worker is dead before its output folder is removed.
  const std::unique_ptr<Worker> worker = std::move(starting);

  worker::v1::Job work;
  *work.mutable_start() = files.start();
  *work.mutable_inputs() = AsInputFiles(files.inputs());
  *work.mutable_other() = AsInputFiles(files.other());
  *work.mutable_samples() = AsInputFiles(files.samples());
  for (const auto& [part, list] : files.partners()) {
    for (worker::v1::InputFile& file : AsInputFiles(list)) {
      file.set_part(part);
      *work.add_partners() = std::move(file);
    }
  }
  work.set_output_folder((spills ? spills->path() : files.staging_folder()).native());
  work.set_threads(threads_);
  // Kubernetes kills a whole container that runs out, so the worker has to stop itself first. Its
  // limit counts what is mapped too, which a very small group would not have room for.
  if (const std::optional<uint64_t> memory = MemoryOfControlGroup()) {
    work.mutable_limits()->set_worker_memory_bytes(std::max(*memory, 512 * kMiB));
  }
  const uint64_t kills = KillsForLackOfMemory();
  absl::StatusOr<worker::v1::JobResult> done = worker->Run(work, [&](const v1::Progress& now) {
    if (job.stop.stop_requested()) return client::Cancelled();
    if (job.timeout && Clock::now() - start > *job.timeout) return client::TimedOut();
    job.on_progress(now);
    return absl::OkStatus();
  });
  // A file that changed under the worker may be why it failed.
  ABSL_RETURN_IF_ERROR(files.CheckInputs());
  if (HasReason(done.status(), Reason::kWorkerCrashed) && KillsForLackOfMemory() > kills) {
    return Error(Reason::kLimitExceeded,
                 "the job needs more memory than there is, and the kernel ended it.\nGive it more, "
                 "or a smaller `run_memory`.");
  }
  ABSL_RETURN_IF_ERROR(done.status());

  v1::Report& report = *done->mutable_report();
  if (files.converts()) {
    const std::vector outputs(done->files().begin(), done->files().end());
    if (job.checksums) ABSL_RETURN_IF_ERROR(client::AddChecksums(files, outputs, job.stop, report));
    if (job.stop.stop_requested()) return client::Cancelled();
    ABSL_RETURN_IF_ERROR(files.Commit(outputs));
  }
  files.AddWarnings(report);
  return client::JobResult{std::move(report), std::move(*done->mutable_inspection())};
}

absl::StatusOr<v1::Capabilities> LocalConverter::GetCapabilities(std::stop_token /*stop*/) {
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Worker> worker, StartWorker(runtime_));
  return worker->GetCapabilities();
}

}  // namespace onnxmill::cli
