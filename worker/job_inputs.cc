#include "worker/job_inputs.h"

#include <map>
#include <string>

#include "base/parallel.h"
#include "base/process.h"
#include "base/text.h"
#include "engine/io/upload.h"
#include "protocol/verification.h"

namespace onnxmill {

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

int ThreadsOf(const worker::v1::Job& job) {
  return job.threads() > 0 ? static_cast<int>(job.threads()) : DefaultThreads();
}

absl::StatusOr<TrialSettings> TrialSettingsOf(
    const worker::v1::Job& job, std::function<void(const v1::RunProgress&)> on_progress) {
  ABSL_RETURN_IF_ERROR(ValidateTrials(job.trials()));
  ABSL_RETURN_IF_ERROR(ValidateVerify(job.verify()));
  const std::map<std::string, int64_t> dims(job.trials().dims().begin(), job.trials().dims().end());
  const auto show = [on_progress = std::move(on_progress)](const RunPlace& place, double fraction,
                                                           std::optional<double> seconds_left) {
    v1::RunProgress run;
    run.set_sample(place.sample + 1);
    run.set_samples(place.samples);
    run.set_piece(place.piece + 1);
    run.set_pieces(place.pieces);
    run.set_weight(Shorten(Printable(place.weight), 200));
    run.set_fraction(fraction);
    if (seconds_left) run.set_seconds_left(*seconds_left);
    on_progress(run);
  };
  const uint64_t limit = job.limits().worker_memory_bytes();
  const uint64_t usable = limit > 0 ? std::min(limit, UsableMemory()) : UsableMemory();
  TrialSettings settings = {.dims = {dims.begin(), dims.end()},
                            .seed = job.trials().seed(),
                            .threads = ThreadsOf(job),
                            .budget = RunBudget::Of(job.trials().run_memory_bytes(), usable),
                            .meter = std::make_shared<RunMeter>(show)};
  ABSL_ASSIGN_OR_RETURN(std::vector<ModelFile> files, FindFiles(job.samples()));
  std::map<std::string, size_t> sets;
  for (ModelFile& file : files) {
    const auto [set, is_new] =
        sets.try_emplace(file.name.substr(0, file.name.rfind('/')), sets.size());
    if (is_new) settings.samples.emplace_back();
    settings.samples[set->second].push_back(std::move(file));
  }
  return settings;
}

}  // namespace onnxmill
