#include "worker/workshop.h"

#include <algorithm>

#include "worker/job_inputs.h"

namespace onnxmill {

absl::Status Workshop::Open() {
  int passes = job.passes_size();
  for (const v1::Variant& variant : job.variants()) passes += variant.passes_size();
  progress_.set_passes_total(passes);
  execution = {.threads = ThreadsOf(job), .on_progress = [this](uint64_t done, uint64_t total) {
                 v1::Progress progress = progress_;
                 progress.set_bytes_done(done);
                 progress.set_bytes_total(total);
                 on_progress_(progress);
               }};
  ABSL_ASSIGN_OR_RETURN(trials, TrialSettingsOf(job, [this](const v1::RunProgress& run) {
                          v1::Progress progress = progress_;
                          *progress.mutable_run() = run;
                          on_progress_(progress);
                        }));
  ABSL_ASSIGN_OR_RETURN(inputs, FindFiles(job.inputs()));
  return absl::OkStatus();
}

void Workshop::Enter(v1::Stage stage, std::string_view pass) {
  progress_.set_stage(stage);
  progress_.set_pass(pass);
  on_progress_(progress_);
}

void Workshop::CountPass() {
  // A chain may start over.
  progress_.set_passes_done(std::min(progress_.passes_done() + 1, progress_.passes_total()));
}

}  // namespace onnxmill
