#include "client/cli/local_converter.h"

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "base/duration.h"
#include "base/process.h"
#include "base/size.h"
#include "client/delivery.h"
#include "client/job_files.h"
#include "client/withholding.h"
#include "protocol/message_parts.h"
#include "protocol/start.h"
#include "worker/handle/handle.h"

namespace onnxmill::cli {
namespace {

absl::StatusOr<std::unique_ptr<Worker>> StartWorker(const std::filesystem::path& runtime) {
  ABSL_ASSIGN_OR_RETURN(const WorkerProgram program, FindWorkerProgram(runtime));
  return Worker::Start(program);
}

// `folder` has what the worker wrote.
absl::Status DeliverFrom(const std::filesystem::path& folder, const client::Job& job,
                         const client::JobFiles& files, worker::v1::JobResult& done) {
  const std::vector outputs(done.files().begin(), done.files().end());
  ABSL_RETURN_IF_ERROR(files.CheckOutputs(outputs));
  client::LocalCopies copies(files.inputs());
  for (const v1::Chunk& it : done.copies()) {
    ABSL_RETURN_IF_ERROR(copies.Check(it));
    copies.Add(it);
  }
  v1::Progress progress;
  progress.set_stage(files.goes_to_a_store() ? v1::STAGE_UPLOADING : v1::STAGE_DOWNLOADING);
  progress.set_bytes_total(TotalSize(outputs));
  uint64_t sent = 0;
  const auto watch = [&](uint64_t copied) {
    progress.set_bytes_done(sent + copied);
    job.on_progress(progress);
    return job.stop.stop_requested() ? client::Cancelled() : absl::OkStatus();
  };
  std::shared_ptr<client::StoreOutput> store;
  if (files.goes_to_a_store()) {
    store = std::make_shared<client::StoreOutput>(job.target, files.inputs(), job.checksums);
    ChunkReceiver receiver(outputs, store);
    const auto send = [&](const v1::Chunk& chunk) -> absl::Status {
      ABSL_RETURN_IF_ERROR(receiver.Receive(chunk));
      sent = receiver.bytes_received();
      return watch(0);
    };
    ABSL_RETURN_IF_ERROR(SendFiles(outputs, folder, done.copies(), send));
    ABSL_RETURN_IF_ERROR(receiver.Finish());
  }
  return client::Deliver(job, files, outputs, copies, store.get(), watch, *done.mutable_report());
}

}  // namespace

absl::StatusOr<client::JobResult> LocalConverter::Run(const client::Job& job) {
  // It starts up while the files are looked at.
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Worker> worker, StartWorker(runtime_));
  ABSL_ASSIGN_OR_RETURN(const client::JobFiles files, client::JobFiles::Open(job));
  if (IsUrl(job.input) && client::MayWithhold(job)) {
    ABSL_ASSIGN_OR_RETURN(const v1::Capabilities capabilities, GetCapabilities(job.stop));
    if (CanSkipWeights(job.start, capabilities)) {
      ABSL_ASSIGN_OR_RETURN(const auto withheld, client::RangesToWithhold(files.inputs()));
      absl::StatusOr<client::JobResult> result = RunOnce(job, files, withheld, std::move(worker));
      if (!HasReason(result.status(), Reason::kWeightsNeeded)) return result;
      ABSL_RETURN_IF_ERROR(files.ClearStaging());
      ABSL_ASSIGN_OR_RETURN(worker, StartWorker(runtime_));
    }
  }
  return RunOnce(job, files, {}, std::move(worker));
}

absl::StatusOr<client::JobResult> LocalConverter::RunOnce(
    const client::Job& job, const client::JobFiles& files,
    std::span<const std::vector<ByteRange>> withheld, std::unique_ptr<Worker> starting) {
  const auto start = Clock::now();
  std::optional<TempFolder> spills;
  if (!files.converts() || files.goes_to_a_store()) {
    ABSL_ASSIGN_OR_RETURN(TempFolder folder, TempFolder::CreateInTmp("onnxmill-spill-"));
    spills.emplace(std::move(folder));
  }
  // In this order, the worker is dead before its output folder is removed.
  const std::unique_ptr<Worker> worker = std::move(starting);

  worker::v1::Job work;
  *work.mutable_start() = files.start();
  ABSL_RETURN_IF_ERROR(staged_.Stage(job, files, withheld, work));
  work.set_output_folder((spills ? spills->path() : files.staging_folder()).native());
  work.set_threads(threads_);
  if (checkpoint_) *work.mutable_checkpoint() = *checkpoint_;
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

  if (files.converts()) ABSL_RETURN_IF_ERROR(DeliverFrom(work.output_folder(), job, files, *done));
  v1::Report& report = *done->mutable_report();
  files.AddWarnings(report);
  return client::JobResult{std::move(report), std::move(*done->mutable_inspection())};
}

absl::StatusOr<v1::Capabilities> LocalConverter::GetCapabilities(std::stop_token /*stop*/) {
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Worker> worker, StartWorker(runtime_));
  return worker->GetCapabilities();
}

}  // namespace onnxmill::cli
