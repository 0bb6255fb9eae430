#include "worker/verification.h"

#include <algorithm>
#include <list>
#include <utility>

#include "engine/io/reader.h"
#include "engine/verify/rounding.h"
#include "worker/job_context.h"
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
  JobContext context(job, on_progress, reserve);
  ABSL_RETURN_IF_ERROR(context.Open());
  context.Enter(v1::STAGE_VERIFYING);
  const GraphLimits limits = GraphLimitsOf(job.limits());
  ABSL_ASSIGN_OR_RETURN(LoadedModel first,
                        ReadModel(context.inputs, context.spill, MissingData::kRefuse, limits));
  ABSL_ASSIGN_OR_RETURN(const LoadedModel second,
                        ReadModel(context.other, context.spill, MissingData::kRefuse, limits));

  worker::v1::JobResult result;
  v1::Report& report = *result.mutable_report();
  *report.mutable_input() = Summarize(first, context.inputs);
  *report.mutable_output() = Summarize(second, context.other);
  ABSL_RETURN_IF_ERROR(CheckTensorBytes(report.input(), job.limits()));
  ABSL_RETURN_IF_ERROR(CheckTensorBytes(report.output(), job.limits()));
  Candidate candidate = {&second.model, {.request = job.start().verify()}};
  ABSL_ASSIGN_OR_RETURN(candidate.options.rounding, RoundingBetween(first.model, second.model));
  ABSL_ASSIGN_OR_RETURN(
      std::vector<v1::Verification> verifications,
      Verify(std::move(first.model), {&candidate, 1}, context.trials, context.spill));
  *report.mutable_verification() = std::move(verifications.front());
  context.Sign(report);
  return result;
}

}  // namespace onnxmill
