#include "worker/verification.h"

#include <algorithm>
#include <filesystem>
#include <list>
#include <utility>

#include "base/duration.h"
#include "base/version.h"
#include "engine/io/reader.h"
#include "engine/verify/rounding.h"
#include "worker/job_inputs.h"
#include "worker/limits.h"
#include "worker/report.h"

namespace onnxmill {

void AccountFor(const Step& step, const PassOutcome& outcome, VerifyOptions& options) {
  options.rounding = std::max(options.rounding, outcome.rounding);
  options.origin.was_calibrated |= outcome.ran_the_model;
  options.origin.is_for_an_accelerator |= outcome.is_for_an_accelerator;
  if (outcome.rounding != Rounding::kNone &&
      std::ranges::count(step.pass->options, "keep_node", &OptionDescriptor::key) > 0) {
    options.origin.keeping_pass = step.pass->name;
  }

  const OriginalNames before = options.renamed;
  const auto original = [&](const std::string& name) {
    return before.contains(name) ? before.at(name) : name;
  };
  for (const auto& [from, to] : outcome.renames) options.renamed[to] = original(from);
  for (const auto& [name, form] : outcome.interface.images) {
    options.changes.images.emplace(original(name), form);
  }
  for (const auto& [name, axis] : outcome.interface.batch_axes) {
    options.changes.batch_axes[original(name)] = axis;
  }
}

absl::StatusOr<std::vector<v1::Verification>> VerifyFiles(std::span<const ModelFile> original,
                                                          std::span<const WrittenModel> converted,
                                                          const TrialSettings& trials,
                                                          Spill& spill) {
  if (converted.empty()) return std::vector<v1::Verification>();
  ABSL_ASSIGN_OR_RETURN(LoadedModel first, ReadModel(original, spill));
  std::list<Model> models;
  std::vector<Candidate> candidates;
  for (const WrittenModel& written : converted) {
    ABSL_ASSIGN_OR_RETURN(LoadedModel loaded, ReadModel(written.files, spill));
    candidates.push_back({&models.emplace_back(std::move(loaded.model)), written.options});
    candidates.back().options.origin.is_chain = true;
  }
  return Verify(std::move(first.model), candidates, trials, spill);
}

absl::StatusOr<worker::v1::JobResult> CompareModels(const worker::v1::Job& job,
                                                    const ProgressSink& on_progress,
                                                    const ReserveSpace& reserve) {
  const Clock::time_point start = Clock::now();
  ABSL_ASSIGN_OR_RETURN(const TrialSettings trials,
                        TrialSettingsOf(job, [&](const v1::RunProgress& run) {
                          v1::Progress progress;
                          progress.set_stage(v1::STAGE_VERIFYING);
                          *progress.mutable_run() = run;
                          on_progress(progress);
                        }));
  ABSL_ASSIGN_OR_RETURN(const std::vector<ModelFile> first_files, FindFiles(job.inputs()));
  ABSL_ASSIGN_OR_RETURN(const std::vector<ModelFile> second_files, FindFiles(job.other()));
  Spill spill(std::filesystem::path(job.output_folder()) / "spill", reserve);
  const GraphLimits limits = GraphLimitsOf(job.limits());
  ABSL_ASSIGN_OR_RETURN(LoadedModel first,
                        ReadModel(first_files, spill, MissingData::kRefuse, limits));
  ABSL_ASSIGN_OR_RETURN(const LoadedModel second,
                        ReadModel(second_files, spill, MissingData::kRefuse, limits));

  worker::v1::JobResult result;
  v1::Report& report = *result.mutable_report();
  *report.mutable_input() = Summarize(first, first_files);
  *report.mutable_output() = Summarize(second, second_files);
  ABSL_RETURN_IF_ERROR(CheckTensorBytes(report.input(), job.limits()));
  ABSL_RETURN_IF_ERROR(CheckTensorBytes(report.output(), job.limits()));
  Candidate candidate = {&second.model, {.request = job.verify()}};
  ABSL_ASSIGN_OR_RETURN(candidate.options.rounding, RoundingBetween(first.model, second.model));
  ABSL_ASSIGN_OR_RETURN(std::vector<v1::Verification> verifications,
                        Verify(std::move(first.model), {&candidate, 1}, trials, spill));
  *report.mutable_verification() = std::move(verifications.front());
  report.set_version(Version());
  report.set_seconds(SecondsSince(start));
  return result;
}

}  // namespace onnxmill
