#include "worker/recording.h"

#include <map>
#include <memory>
#include <utility>

#include "engine/io/reader.h"
#include "engine/verify/stepping.h"
#include "worker/limits.h"

namespace onnxmill {

absl::Status RecordTrials(const Model& input, JobContext& job) {
  if (job.trials.samples.empty() || job.trials.recording != nullptr) return absl::OkStatus();
  const v1::Generation& generation = job.start.generation();
  std::optional<Recording> recording;
  job.recording_trials = job.trials;
  job.recording_trials.is_repeatable = true;
  if (generation.part() == v1::PART_UNSPECIFIED) {
    ABSL_ASSIGN_OR_RETURN(recording, RecordStreams(input, job.recording_trials, job.spill));
  } else {
    std::map<v1::Part, Model> models;
    models.emplace(generation.part(), input.Clone());
    for (const auto& [part, files] : job.partners) {
      ABSL_ASSIGN_OR_RETURN(LoadedModel loaded, ReadModel(files, job.spill, MissingData::kRefuse,
                                                          GraphLimitsOf(job.limits)));
      models.emplace(part, std::move(loaded.model));
    }
    ABSL_ASSIGN_OR_RETURN(recording,
                          RecordGeneration(models, generation, job.recording_trials, job.spill));
  }
  if (recording) job.trials.recording = std::make_shared<const Recording>(*std::move(recording));
  return absl::OkStatus();
}

}  // namespace onnxmill
