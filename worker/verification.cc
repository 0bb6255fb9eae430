#include "worker/verification.h"

#include <algorithm>
#include <utility>

#include "engine/io/reader.h"
#include "engine/runtime/recording.h"
#include "engine/samples/samples.h"
#include "engine/verify/own_text.h"
#include "engine/verify/pairing.h"
#include "engine/verify/rounding.h"
#include "passes/optimize/trade.h"
#include "protocol/failed_report.h"
#include "protocol/verification.h"
#include "worker/limits.h"
#include "worker/recording.h"
#include "worker/report.h"

namespace onnxmill {

namespace {

// What a check that nobody asked for cuts a model's pieces to. With the worker's own, 640 MiB do.
constexpr uint64_t kDefaultCheckBytes = 448 * kMiB;

v1::Verify RequestOf(const v1::Start& start) {
  v1::Verify request = start.verify();
  if (!start.has_verify()) request.set_allow_unverified(true);
  return request;
}

// Tells the user of a check that they did not ask for how to go without it.
absl::Status WithTheWayOut(const absl::Status& error, const v1::Start& start) {
  for (const Reason reason : {Reason::kLimitExceeded, Reason::kOutputsDiffer, Reason::kBadSample}) {
    if (start.has_verify() || !HasReason(error, reason)) continue;
    return Error(reason, reason == Reason::kOutputsDiffer ? "" : "the result cannot be verified: ",
                 error.message(), "\nTo write the model unchecked, give `no_verify`.");
  }
  return error;
}

}  // namespace

void AccountFor(const Step& step, const PassOutcome& outcome, Lineage& lineage) {
  lineage.rounding = std::max(lineage.rounding, outcome.rounding);
  lineage.origin.is_our_float16 |= outcome.rounding == Rounding::kFloat16;
  lineage.is_calibrated |= outcome.ran_the_model;
  if (outcome.optimization && !outcome.optimization->goal().empty() &&
      outcome.rounding != Rounding::kNone) {
    lineage.limits = LimitsToVerifyWith(*outcome.optimization);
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
  trials.is_repeatable = true;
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

absl::Status CheckCanVerify(const Model& input, JobContext& job) {
  if (!job.verifies || job.reforms_inputs) return absl::OkStatus();
  absl::StatusOr<std::vector<ModelInput>> inputs = InputsOf(input);
  if (!inputs.ok()) return absl::OkStatus();
  const Runner runner(input.Clone(), job.trials, job.spill);
  const auto fits = [&](const Samples& samples, RunNeeds needs) -> absl::Status {
    if (job.has_a_planner) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(const RunNeeds own, runner.Needs(samples.All()));
    needs.Include(own);
    // The result is yet to come, and may need a weight in two types at once.
    ABSL_RETURN_IF_ERROR(needs.CheckFits(job.trials.budget, /*margin=*/2));
    return job.spill.Expect(needs.scratch_of_a_sample);
  };
  if (job.is_lossy && job.trials.samples.empty() && job.trials.dims.empty()) {
    ABSL_ASSIGN_OR_RETURN(const std::optional<OwnText> text,
                          OwnText::Of(input, *inputs, TextUse::kToVerify, job.trials, job.spill));
    ABSL_ASSIGN_OR_RETURN(const RunNeeds needs, text ? text->Needs() : RunNeeds());
    if (text) return WithTheWayOut(fits(text->Blank(), needs), job.start);
  }
  const absl::Status status =
      RunOnSamples(*std::move(inputs), job.trials, job.spill, [&](const Samples& it) {
        return fits(it, {});
      }).status();
  // A pass may yet rename the dimensions that `dims` names.
  const bool is_certain = HasReason(status, Reason::kLimitExceeded) || !job.trials.samples.empty();
  if (!is_certain || HasReason(status, Reason::kCannotConvert)) return absl::OkStatus();
  return HasReason(status, Reason::kBadSample) ? status : WithTheWayOut(status, job.start);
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
  const bool is_asked = job.start.has_verify();
  TrialSettings trials = job.trials;
  if (!is_asked && job.start.trials().run_memory_bytes() == 0) {
    trials.budget.bytes = std::min(trials.budget.bytes, kDefaultCheckBytes);
  }
  absl::StatusOr<std::vector<v1::Verification>> verifications =
      Verify(original.model, std::move(converted), RequestOf(job.start),
             is_asked ? Occasion::kAsked : Occasion::kByDefault, trials, job.spill);
  return verifications.ok() ? verifications : WithTheWayOut(verifications.status(), job.start);
}

v1::Verification NotForTheRuntime(std::string_view pass, const v1::Start& start) {
  v1::Verification verification;
  verification.set_verdict(v1::VERDICT_NOT_VERIFIED);
  verification.set_standard(v1::STANDARD_LOSSLESS);
  verification.set_reason(absl::StrCat("what ", pass, " writes is not for ONNX Runtime."));
  AddCaveat(RequestOf(start), verification);
  return verification;
}

absl::Status CheckVerified(const v1::Report& report, const v1::Start& start) {
  const absl::Status verdict = CheckVerdicts(report, RequestOf(start));
  return verdict.ok() ? verdict : WithReport(WithTheWayOut(verdict, start), report);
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
  ABSL_RETURN_IF_ERROR(RecordTrials(first.model, context));
  ABSL_ASSIGN_OR_RETURN(Rounding rounding, RoundingBetween(first.model, second.model));
  if (const Recording* it = context.trials.recording.get();
      it != nullptr && it->follower && it->follower->converted) {
    ABSL_ASSIGN_OR_RETURN(const Rounding behind,
                          RoundingBetween(it->follower->model, *it->follower->converted));
    rounding = std::max(rounding, behind);
  }
  std::vector<ConvertedModel> converted;
  converted.emplace_back(std::move(second.model), Lineage{rounding});
  ABSL_ASSIGN_OR_RETURN(std::vector<v1::Verification> verifications,
                        Verify(first.model, std::move(converted), context.start.verify(),
                               Occasion::kAsked, context.trials, context.spill));
  *report.mutable_verification() = std::move(verifications.front());
  context.Sign(report);
  return result;
}

}  // namespace onnxmill
