#include "worker/job_context.h"

#include <algorithm>
#include <functional>
#include <map>
#include <string>

#include "base/parallel.h"
#include "base/process.h"
#include "base/text.h"
#include "base/version.h"
#include "engine/io/upload.h"
#include "engine/runtime/checkpoint.h"
#include "engine/runtime/library.h"
#include "protocol/start.h"
#include "worker/identity.h"

namespace onnxmill {
namespace {

absl::StatusOr<std::vector<ModelFile>> FindFiles(
    const google::protobuf::RepeatedPtrField<worker::v1::InputFile>& files) {
  std::vector<ModelFile> found;
  for (const worker::v1::InputFile& file : files) {
    ABSL_ASSIGN_OR_RETURN(const FileStamp stamp, StampOf(file.path()));
    found.push_back({file.name(), file.path(), stamp});
    if (!file.has_client_index()) continue;
    std::vector<ByteRange> withheld;
    for (const v1::Range& range : file.withheld()) {
      withheld.push_back({range.offset(), range.size()});
    }
    found.back().upload = std::make_shared<Upload>(file.client_index(), std::move(withheld));
  }
  return found;
}

}  // namespace

absl::Status JobContext::Open() {
  ABSL_RETURN_IF_ERROR(ValidateStart(start, !job_.samples().empty()));
  int passes = start.passes_size();
  for (const v1::Variant& variant : start.variants()) passes += variant.passes_size();
  progress_.set_passes_total(passes);
  execution = {.threads = job_.threads() > 0 ? static_cast<int>(job_.threads()) : DefaultThreads(),
               .on_progress = [this](uint64_t done, uint64_t total) {
                 v1::Progress progress = progress_;
                 progress.set_bytes_done(done);
                 progress.set_bytes_total(total);
                 on_progress_(progress);
               }};
  ABSL_ASSIGN_OR_RETURN(inputs, FindFiles(job_.inputs()));
  ABSL_ASSIGN_OR_RETURN(other, FindFiles(job_.other()));
  ABSL_ASSIGN_OR_RETURN(std::vector<ModelFile> files, FindFiles(job_.partners()));
  for (int i = 0; ModelFile& file : files) {
    partners[job_.partners(i++).part()].push_back(std::move(file));
  }
  return OpenTrials();
}

absl::Status JobContext::OpenTrials() {
  const v1::Trials& asked = start.trials();
  const std::map<std::string, int64_t> dims(asked.dims().begin(), asked.dims().end());
  const uint64_t limit = limits.worker_memory_bytes();
  uint64_t usable = limit > 0 ? std::min(limit, UsableMemory()) : UsableMemory();
  // A checkpoint is for one budget, and a machine's memory differs a little after each boot.
  if (job_.has_checkpoint() && limit == 0 && usable > kGiB) usable -= usable % (256 * kMiB);
  trials = {.share_of_limits = 1 - start.generation().share_of_partners(),
            .outputs = {start.verify().outputs().begin(), start.verify().outputs().end()},
            .dims = {dims.begin(), dims.end()},
            .seed = asked.seed(),
            .threads = execution.threads,
            .budget = RunBudget::Of(asked.run_memory_bytes(), usable),
            .meter = std::make_shared<RunMeter>(std::bind_front(&JobContext::ShowRun, this))};
  if (job_.has_checkpoint()) {
    trials.checkpoint = std::make_shared<Checkpoint>(
        job_.checkpoint().prefix(), std::bind_front(IdentityOf, std::cref(job_), trials.budget));
  }
  ABSL_ASSIGN_OR_RETURN(std::vector<ModelFile> files, FindFiles(job_.samples()));
  std::map<std::string, size_t> sets;
  for (ModelFile& file : files) {
    const auto [set, is_new] =
        sets.try_emplace(file.name.substr(0, file.name.rfind('/')), sets.size());
    if (is_new) trials.samples.emplace_back();
    trials.samples[set->second].push_back(std::move(file));
  }
  return absl::OkStatus();
}

absl::Status JobContext::CheckNothingWasMissed() const {
  for (const ModelFile& file : inputs) {
    if (file.upload != nullptr) ABSL_RETURN_IF_ERROR(file.upload->CheckNothingWasMissed());
  }
  return absl::OkStatus();
}

void JobContext::Enter(v1::Stage stage, std::string_view pass) {
  trials.meter->Begin();
  progress_.set_stage(stage);
  progress_.set_pass(pass);
  on_progress_(progress_);
}

void JobContext::CountPass() {
  // A chain may start over.
  progress_.set_passes_done(std::min(progress_.passes_done() + 1, progress_.passes_total()));
}

void JobContext::ShowRun(const RunPlace& place, double fraction,
                         std::optional<double> seconds_left) const {
  v1::Progress progress = progress_;
  v1::RunProgress& run = *progress.mutable_run();
  run.set_sample(place.sample + 1);
  run.set_samples(place.samples);
  run.set_piece(place.piece + 1);
  run.set_pieces(place.pieces);
  run.set_weight(Shorten(Printable(place.weight), 200));
  run.set_fraction(fraction);
  if (seconds_left) run.set_seconds_left(*seconds_left);
  on_progress_(progress);
}

void JobContext::Sign(v1::Report& report) const {
  report.set_version(Version());
  report.set_commit(BuildCommit());
  report.set_runtime_version(RuntimeVersion());
  report.set_seconds(SecondsSince(begun_));
  if (trials.checkpoint != nullptr) report.set_runs_resumed(trials.checkpoint->runs_resumed());
}

}  // namespace onnxmill
