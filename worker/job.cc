#include "worker/job.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"
#include "engine/io/writer.h"
#include "files/staged_output.h"
#include "protocol/failed_report.h"
#include "protocol/variants.h"
#include "worker/capabilities.h"
#include "worker/copies.h"
#include "worker/draft.h"
#include "worker/limits.h"
#include "worker/mending.h"
#include "worker/report.h"
#include "worker/verification.h"

namespace onnxmill {
namespace {

// One result of a job.
struct PlannedResult {
  std::string variant;       // Empty for the job's own.
  std::vector<Step> steps;   // The job's, then the variant's; but not `last`.
  std::optional<Step> last;  // One that leaves ONNX.
  v1::OutputSettings settings;
  bool is_verified = false;
  // These fill as it is made.
  WrittenModel written;
  v1::Report report;

  // A chain that calibrates takes too long to start over.
  Checks first_checks() const {
    return std::ranges::any_of(steps, &Step::runs_model) ? Checks::kEachPass : Checks::kAtTheEnd;
  }
};

absl::StatusOr<PlannedResult> PlanResult(const worker::v1::Job& job, const v1::Variant& variant,
                                         v1::OutputSettings settings,
                                         std::span<const PassDescriptor> passes) {
  PlannedResult result = {.variant = variant.name(), .settings = std::move(settings)};
  ABSL_ASSIGN_OR_RETURN(result.steps, PlanSteps(WholeChain(job.start().passes(), variant),
                                                !job.samples().empty(), passes));
  Chain chain;
  for (const Step& step : result.steps) *chain.Add() = step.spelled_out;
  result.report.set_chain(FormatChain(chain));
  result.report.set_variant(variant.name());
  const bool is_at_risk =
      !job.samples().empty() || std::ranges::any_of(result.steps, &Step::is_lossy);
  result.is_verified = job.start().has_verify() || (is_at_risk && !job.start().no_verify());
  if (result.steps.empty() || !result.steps.back().pass->leaves_onnx) return result;
  result.last = std::move(result.steps.back());
  result.steps.pop_back();
  if (result.settings.external_data() != v1::EXTERNAL_DATA_ALWAYS) return result;
  return Error(Reason::kBadUsage, result.last->pass->name,
               " writes one file, so it cannot go with `external_data` always.");
}

absl::StatusOr<std::vector<PlannedResult>> PlanResults(const worker::v1::Job& job,
                                                       std::span<const PassDescriptor> passes) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<v1::OutputSettings> settings,
                        SettingsOfResults(job.start().output(), job.start().variants()));
  std::vector<PlannedResult> planned;
  for (int i = 0; i <= job.start().variants_size(); ++i) {
    const v1::Variant& variant =
        i > 0 ? job.start().variants(i - 1) : v1::Variant::default_instance();
    absl::StatusOr<PlannedResult> result = PlanResult(job, variant, settings[i], passes);
    ABSL_RETURN_IF_ERROR(OfVariant(result.status(), variant.name()));
    planned.push_back(*std::move(result));
  }
  return planned;
}

Storage StorageFor(const PlannedResult& result, bool input_is_external) {
  const v1::ExternalData setting = result.settings.external_data();
  if (result.last || setting == v1::EXTERNAL_DATA_NEVER) return Storage::kOneFile;
  if (setting == v1::EXTERNAL_DATA_ALWAYS || input_is_external) return Storage::kExternal;
  return Storage::kOneFileIfItFits;
}

class JobRunner {
 public:
  JobRunner(const worker::v1::Job& job, std::vector<PlannedResult> planned,
            const ProgressSink& on_progress, const ReserveSpace& reserve)
      : job_(job),
        planned_(std::move(planned)),
        reserve_(reserve),
        context_(job, on_progress, reserve) {}

  absl::StatusOr<worker::v1::JobResult> Run() && {
    const absl::Status status = Convert();
    ABSL_RETURN_IF_ERROR(context_.CheckNothingWasMissed());
    ABSL_RETURN_IF_ERROR(status);
    return std::move(outcome_);
  }

 private:
  absl::Status Convert() {
    ABSL_RETURN_IF_ERROR(context_.Open());
    for (const PlannedResult& result : planned_) {
      context_.verifies |= result.is_verified;
      for (const Step& step : result.steps) {
        context_.reforms_inputs |= step.pass->reforms_inputs;
        context_.is_lossy |= step.is_lossy;
        context_.has_a_planner |= step.runs_model && step.pass->plans_the_job;
      }
    }
    context_.trials.is_verified = context_.verifies;
    // Where the two kinds of checks give the same model, that with more checks serves both.
    if (std::ranges::count(planned_, Checks::kEachPass, &PlannedResult::first_checks) > 0 &&
        planned_.size() > 1) {
      ABSL_RETURN_IF_ERROR(Trunk(Checks::kEachPass).status());
    }
    for (PlannedResult& result : planned_) {
      context_.EnterVariant(result.variant);
      ABSL_RETURN_IF_ERROR(OfVariant(Make(result), result.variant));
    }
    context_.EnterVariant("");
    trunks_.clear();
    if (context_.verifies) ABSL_RETURN_IF_ERROR(VerifyResults());
    WarnOfUnusedTrials();
    for (const ModelFile& file : context_.inputs) ABSL_RETURN_IF_ERROR(CheckUnchanged(file));

    v1::Report& report = *outcome_.mutable_report();
    for (PlannedResult& result : planned_) {
      (result.variant.empty() ? report : *report.add_variants()) = std::move(result.report);
    }
    context_.Sign(report);
    ABSL_RETURN_IF_ERROR(CheckVerified(report, context_.start));
    report.set_ok(true);
    for (v1::Report& variant : *report.mutable_variants()) variant.set_ok(true);
    return absl::OkStatus();
  }

  std::span<const Step> shared_steps() const { return planned_.front().steps; }

  absl::StatusOr<Draft> AfterSharedSteps(Checks checks) {
    ABSL_ASSIGN_OR_RETURN(Draft draft, Draft::OfInput(context_, checks));
    ABSL_RETURN_IF_ERROR(draft.Run(shared_steps()));
    return draft;
  }

  // What the variants branch off from.
  absl::StatusOr<const Draft*> Trunk(Checks checks) {
    const auto checked = trunks_.find(Checks::kEachPass);
    if (checked != trunks_.end() && checked->second.is_uncorrected()) return &checked->second;
    if (!trunks_.contains(checks)) {
      ABSL_ASSIGN_OR_RETURN(Draft trunk, AfterSharedSteps(checks));
      trunks_.emplace(checks, std::move(trunk));
    }
    return &trunks_.at(checks);
  }

  absl::StatusOr<Draft> Branch(Checks checks) {
    if (planned_.size() == 1) return AfterSharedSteps(checks);
    ABSL_ASSIGN_OR_RETURN(const Draft* trunk, Trunk(checks));
    return trunk->Fork(checks);
  }

  absl::Status Make(PlannedResult& result) {
    for (const Checks checks : {result.first_checks(), Checks::kEachPass}) {
      ABSL_ASSIGN_OR_RETURN(Draft draft, Branch(checks));
      ABSL_RETURN_IF_ERROR(draft.Run(std::span(result.steps).subspan(shared_steps().size())));
      ABSL_ASSIGN_OR_RETURN(const bool is_finished,
                            draft.Finish(result.last ? &*result.last : nullptr));
      if (!is_finished) continue;
      if (result.variant.empty()) ABSL_RETURN_IF_ERROR(draft.CheckConfiguredNames());
      ABSL_RETURN_IF_ERROR(Write(draft.model(), result, draft.report()));
      draft.Close();
      result.report.MergeFrom(draft.report());
      result.written.lineage = draft.lineage();
      used_trials_ |= draft.ran_the_model();
      break;
    }
    return absl::OkStatus();
  }

  absl::Status Write(const Model& model, PlannedResult& result, v1::Report& report) {
    context_.Enter(v1::STAGE_WRITING);
    const v1::OutputSettings& settings = result.settings;
    const LayoutOptions options = {
        .storage = StorageFor(result, report.input().has_external_data()),
        .model_name = settings.base_name(),
        .data_name = settings.data_name(),
        .max_data_file_bytes = settings.max_data_file_bytes()};
    ABSL_ASSIGN_OR_RETURN(Layout layout, LayOut(model, options));
    const uint32_t first = outcome_.files_size();
    for (v1::Chunk& chunk : FindCopies(layout)) {
      // Verification reads the output, so it needs all of it.
      if (!result.is_verified) {
        layout.files[chunk.file()].skipped.push_back({chunk.offset(), chunk.copy().size()});
      }
      chunk.set_file(first + chunk.file());
      *outcome_.add_copies() = std::move(chunk);
    }
    ABSL_ASSIGN_OR_RETURN(const uint64_t bytes,
                          CheckOutputBytes(layout, output_bytes_, job_.limits()));
    ABSL_RETURN_IF_ERROR(reserve_(bytes));
    ABSL_RETURN_IF_ERROR(WriteFiles(layout, job_.output_folder(), context_.execution, first));

    v1::ModelSummary& summary = *report.mutable_output() = Summarize(model);
    summary.set_files(layout.files.size());
    summary.set_has_external_data(layout.files.size() > 1);
    for (const FileLayout& written : layout.files) {
      const std::filesystem::path path = NumberedFile(job_.output_folder(), outcome_.files_size());
      ABSL_ASSIGN_OR_RETURN(const FileStamp stamp, StampOf(path));
      result.written.files.push_back({written.name, path, stamp});
      v1::File& file = *outcome_.add_files();
      file.set_name(written.name);
      file.set_size(written.size);
      file.set_role(&written == &layout.files.front() ? v1::FILE_ROLE_MODEL : v1::FILE_ROLE_DATA);
      summary.set_bytes(summary.bytes() + written.size);
    }
    output_bytes_ += summary.bytes();
    for (const std::string& warning : layout.warnings) AddWarning(warning, report);

    const bool shapes_data_files = settings.max_data_file_bytes() > 0 ||
                                   settings.data_name() != settings.base_name() + ".data";
    if (shapes_data_files && options.storage != Storage::kExternal && layout.files.size() == 1) {
      AddWarning(
          "the output is one file, so `data_name` and `max_data_file_bytes` had no effect. Use "
          "`external_data` always to get a data file.",
          report);
    }
    return absl::OkStatus();
  }

  absl::Status VerifyResults() {
    context_.Enter(v1::STAGE_VERIFYING);
    std::vector<WrittenModel> runnable;
    for (const PlannedResult& result : planned_) {
      if (result.is_verified && !result.last) runnable.push_back(result.written);
    }
    ABSL_ASSIGN_OR_RETURN(std::vector<v1::Verification> verifications,
                          VerifyFiles(runnable, context_));
    for (auto next = verifications.begin(); PlannedResult& result : planned_) {
      if (!result.is_verified) continue;
      v1::Verification& verification = *result.report.mutable_verification() =
          result.last ? NotForTheRuntime(result.last->pass->name, context_.start)
                      : std::move(*next++);
      for (const std::string& it : verification.warnings()) {
        // A pass that has read the samples has said the same of them.
        const auto says_it = [&](const std::string& earlier) { return earlier.ends_with(it); };
        if (std::ranges::none_of(result.report.warnings(), says_it)) AddWarning(it, result.report);
      }
    }
    return absl::OkStatus();
  }

  void WarnOfUnusedTrials() {
    const TrialSettings& trials = context_.trials;
    if (context_.verifies || used_trials_ || (trials.samples.empty() && trials.dims.empty())) {
      return;
    }
    AddWarning("nothing ran the model, so `samples` and `dims` had no effect.",
               planned_.front().report);
  }

  const worker::v1::Job& job_;
  std::vector<PlannedResult> planned_;
  const ReserveSpace& reserve_;
  JobContext context_;
  std::map<Checks, Draft> trunks_;
  worker::v1::JobResult outcome_;
  uint64_t output_bytes_ = 0;
  bool used_trials_ = false;
};

}  // namespace

absl::StatusOr<worker::v1::JobResult> RunJob(const worker::v1::Job& job,
                                             std::span<const PassDescriptor> passes,
                                             const ProgressSink& on_progress,
                                             const ReserveSpace& reserve) {
  ABSL_ASSIGN_OR_RETURN(std::vector<PlannedResult> planned, PlanResults(job, passes));
  absl::StatusOr<worker::v1::JobResult> result =
      JobRunner(job, std::move(planned), on_progress, reserve).Run();
  worker::v1::Job mended;
  for (bool is_first = true; const auto failed = ReportOf(result.status()); is_first = false) {
    if (is_first) mended = job;
    if (!Mend(*failed, DescribeCapabilities(passes), mended)) break;
    std::error_code error;
    for (size_t i = 0; std::filesystem::remove(NumberedFile(job.output_folder(), i), error);) ++i;
    ABSL_ASSIGN_OR_RETURN(planned, PlanResults(mended, passes));
    auto again = JobRunner(mended, std::move(planned), on_progress, reserve).Run();
    // A search that finds nothing says less than the failure that it was to mend.
    if (HasReason(again.status(), Reason::kCannotConvert) ||
        HasReason(again.status(), Reason::kBadSample)) {
      break;
    }
    result = std::move(again);
    if (!result.ok()) continue;
    AddWarning(
        "the first result failed its check, so the job ran again, and kept more in float32. "
        "The report has the chain that it took.",
        *result->mutable_report());
  }
  return result;
}

}  // namespace onnxmill
