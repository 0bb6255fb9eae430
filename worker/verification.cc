#include "worker/verification.h"

#include <algorithm>
#include <utility>

#include "engine/io/reader.h"
#include "engine/verify/pairing.h"
#include "engine/verify/rounding.h"
#include "worker/limits.h"
#include "worker/report.h"

namespace onnxmill {

void AccountFor(const Step& step, const PassOutcome& outcome, Lineage& lineage) {
  lineage.rounding = std::max(lineage.rounding, outcome.rounding);
  if (outcome.rounding == Rounding::kFloat16) {
    const bool is_calibrated = step.options.Has("calibrate") && step.options.Bool("calibrate");
    lineage.origin.float16 =
        is_calibrated ? Provenance::Float16::kCalibrated : Provenance::Float16::kUncalibrated;
  }
  lineage.origin.is_for_an_accelerator |= outcome.is_for_an_accelerator;
  if (outcome.rounding != Rounding::kNone &&
      std::ranges::count(step.pass->options, "keep_node", &OptionDescriptor::key) > 0) {
    lineage.origin.keeping_pass = step.pass->name;
  }

  const OriginalNames before = lineage.renamed;
  const auto original = [&](const std::string& name) {
    return before.contains(name) ? before.at(name) : name;
  };
  for (const auto& [from, to] : outcome.renames) lineage.renamed[to] = original(from);
  for (const auto& [name, form] : outcome.interface.images) {
    lineage.changes.images.emplace(original(name), form);
  }
  for (const auto& [name, axis] : outcome.interface.batch_axes) {
    lineage.changes.batch_axes[original(name)] = axis;
  }
}

TrialSettings TrialsInTheChain(TrialSettings trials, const Model& model, const Lineage& lineage) {
  trials.renamed = lineage.renamed;
  trials.images = lineage.changes.images;
  trials.is_for_an_accelerator = lineage.origin.is_for_an_accelerator;
  const auto names_an_output = [&](const std::string& pattern) {
    return std::ranges::any_of(model.graph().outputs(), [&](const Value* output) {
      return NamesOutput(pattern, output->name(), trials);
    });
  };
  // A pattern may be for an output that a later pass makes. Until then, the default ones decide.
  if (!std::ranges::all_of(trials.outputs, names_an_output)) trials.outputs.clear();
  return trials;
}

absl::StatusOr<std::vector<v1::Verification>> VerifyFiles(std::span<const WrittenModel> written,
                                                          JobContext& job) {
  if (written.empty()) return std::vector<v1::Verification>();
  ABSL_ASSIGN_OR_RETURN(const LoadedModel original, ReadModel(job.inputs, job.spill));
  std::vector<ConvertedModel> converted;
  for (const auto& [files, lineage] : written) {
    ABSL_ASSIGN_OR_RETURN(LoadedModel loaded, ReadModel(files, job.spill));
    converted.emplace_back(std::move(loaded.model), lineage).lineage.origin.is_chain = true;
  }
  return Verify(original.model, std::move(converted), job.start.verify(), job.trials, job.spill);
}

absl::StatusOr<worker::v1::JobResult> CompareModels(const worker::v1::Job& job,
                                                    const ProgressSink& on_progress,
                                                    const ReserveSpace& reserve) {
  JobContext context(job, on_progress, reserve);
  ABSL_RETURN_IF_ERROR(context.Open());
  context.Enter(v1::STAGE_VERIFYING);
  const GraphLimits limits = GraphLimitsOf(job.limits());
  ABSL_ASSIGN_OR_RETURN(const LoadedModel first,
                        ReadModel(context.inputs, context.spill, MissingData::kRefuse, limits));
  ABSL_ASSIGN_OR_RETURN(LoadedModel second,
                        ReadModel(context.other, context.spill, MissingData::kRefuse, limits));

  worker::v1::JobResult result;
  v1::Report& report = *result.mutable_report();
  *report.mutable_input() = Summarize(first, context.inputs);
  *report.mutable_output() = Summarize(second, context.other);
  ABSL_RETURN_IF_ERROR(CheckTensorBytes(report.input(), job.limits()));
  ABSL_RETURN_IF_ERROR(CheckTensorBytes(report.output(), job.limits()));
  ABSL_ASSIGN_OR_RETURN(const Rounding rounding, RoundingBetween(first.model, second.model));
  std::vector<ConvertedModel> converted;
  converted.emplace_back(std::move(second.model), Lineage{rounding});
  ABSL_ASSIGN_OR_RETURN(std::vector<v1::Verification> verifications,
                        Verify(first.model, std::move(converted), context.start.verify(),
                               context.trials, context.spill));
  *report.mutable_verification() = std::move(verifications.front());
  context.Sign(report);
  return result;
}

}  // namespace onnxmill
