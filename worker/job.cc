#include "worker/job.h"

#include <filesystem>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"
#include "base/duration.h"
#include "base/version.h"
#include "engine/io/reader.h"
#include "engine/io/upload.h"
#include "engine/io/writer.h"
#include "engine/onnx/checker.h"
#include "engine/rewrite/input_repairs.h"
#include "engine/rewrite/runtime_traps.h"
#include "engine/runtime/samples.h"
#include "files/staged_output.h"
#include "protocol/failed_report.h"
#include "protocol/output_settings.h"
#include "protocol/verification.h"
#include "worker/copies.h"
#include "worker/job_inputs.h"
#include "worker/limits.h"
#include "worker/report.h"
#include "worker/step.h"
#include "worker/verification.h"

namespace onnxmill {
namespace {

Storage StorageFor(v1::ExternalData setting, bool input_is_external) {
  if (setting == v1::EXTERNAL_DATA_NEVER) return Storage::kOneFile;
  if (setting == v1::EXTERNAL_DATA_ALWAYS || input_is_external) return Storage::kExternal;
  return Storage::kOneFileIfItFits;
}

// A name that a node reads and nothing defines, if there is one.
std::optional<std::string> UndefinedName(const Model& model) {
  for (const Graph* graph : model.AllGraphs()) {
    for (const Value* value : graph->values()) {
      if (!value->is_defined() && !value->uses().empty()) return value->name();
    }
  }
  return std::nullopt;
}

class JobRunner {
 public:
  JobRunner(const worker::v1::Job& job, std::vector<Step> steps, const ProgressSink& on_progress,
            const ReserveSpace& reserve)
      : job_(job),
        steps_(std::move(steps)),
        on_progress_(on_progress),
        reserve_(reserve),
        spill_(std::filesystem::path(job.output_folder()) / "spill", reserve),
        execution_{.threads = ThreadsOf(job),
                   .on_progress = [this](uint64_t done, uint64_t total) { Report(done, total); }} {
    progress_.set_passes_total(steps_.size());
  }

  absl::StatusOr<worker::v1::JobResult> Run() && {
    const absl::Status status = Convert();
    for (const ModelFile& file : inputs_) {
      if (file.upload != nullptr) ABSL_RETURN_IF_ERROR(file.upload->CheckNothingWasMissed());
    }
    ABSL_RETURN_IF_ERROR(status);
    return std::move(result_);
  }

 private:
  absl::Status Convert() {
    const Clock::time_point start = Clock::now();
    ABSL_ASSIGN_OR_RETURN(const v1::OutputSettings settings, ValidateOutputSettings(job_.output()));
    if (leaves_onnx() && settings.external_data() == v1::EXTERNAL_DATA_ALWAYS) {
      return Error(Reason::kBadUsage, steps_.back().pass->name,
                   " writes one file, so it cannot go with `external_data` always.");
    }
    ABSL_ASSIGN_OR_RETURN(trials_, TrialSettingsOf(job_, [this](const v1::RunProgress& run) {
                            v1::Progress progress = progress_;
                            *progress.mutable_run() = run;
                            on_progress_(progress);
                          }));
    ABSL_ASSIGN_OR_RETURN(Model model, Read());
    ABSL_RETURN_IF_ERROR(CheckSamples(model));
    // A chain that calibrates takes too long to start over.
    const bool is_costly = std::ranges::any_of(steps_, &Step::runs_model);
    ABSL_ASSIGN_OR_RETURN(const std::vector<Fault> faults,
                          is_costly ? RunWithChecks(model) : RunThenCheck(model));
    if (!faults.empty()) {
      AddWarning(absl::StrCat("the input fails ONNX's full check, and so does the output: ",
                              Summarize(faults)),
                 report());
    }
    if (leaves_onnx()) ABSL_RETURN_IF_ERROR(RunStep(steps_.back(), model));
    ABSL_RETURN_IF_ERROR(Write(model, settings));
    for (const auto& [pass, meter] : meters_) AddLoss(pass, *meter, report());
    model = Model();
    if (job_.has_verify()) ABSL_RETURN_IF_ERROR(VerifyOutput());
    WarnOfUnusedTrials();
    for (const ModelFile& file : inputs_) ABSL_RETURN_IF_ERROR(CheckUnchanged(file));
    report().set_version(Version());
    report().set_seconds(SecondsSince(start));
    if (job_.has_verify()) {
      const absl::Status verdict = CheckVerdict(report().verification(), job_.verify());
      if (!verdict.ok()) return WithReport(verdict, report());
    }
    report().set_ok(true);
    return absl::OkStatus();
  }

  v1::Report& report() { return *result_.mutable_report(); }

  bool leaves_onnx() const { return !steps_.empty() && steps_.back().pass->leaves_onnx; }
  // The steps whose result is standard ONNX.
  std::span<const Step> standard_steps() const {
    return std::span(steps_).first(steps_.size() - (leaves_onnx() ? 1 : 0));
  }

  void Enter(v1::Stage stage, std::string_view pass = {}) {
    progress_.set_stage(stage);
    progress_.set_pass(pass);
    progress_.set_passes_done(report().passes_size());
    Report(0, 0);
  }

  void Report(uint64_t done, uint64_t total) const {
    v1::Progress progress = progress_;
    progress.set_bytes_done(done);
    progress.set_bytes_total(total);
    on_progress_(progress);
  }

  absl::StatusOr<Model> Read() {
    Enter(v1::STAGE_READING);
    ABSL_ASSIGN_OR_RETURN(inputs_, FindFiles(job_.inputs()));
    ABSL_ASSIGN_OR_RETURN(LoadedModel loaded, ReadModel(inputs_, spill_, MissingData::kRefuse,
                                                        GraphLimitsOf(job_.limits())));
    *report().mutable_input() = Summarize(loaded, inputs_);
    ABSL_RETURN_IF_ERROR(CheckTensorBytes(report().input(), job_.limits()));
    return std::move(loaded.model);
  }

  // Before the work, not after it. A model whose inputs cannot be fed gets its verdict later.
  absl::Status CheckSamples(const Model& model) {
    if (!job_.has_verify() || trials_.samples.empty()) return absl::OkStatus();
    absl::StatusOr<std::vector<ModelInput>> inputs = InputsOf(model);
    return inputs.ok() ? Samples::OfFiles(*std::move(inputs), trials_, spill_).status()
                       : absl::OkStatus();
  }

  // An edit of the job's own, whose warnings belong to no pass.
  absl::Status Edit(absl::FunctionRef<absl::Status(EditContext&)> edit) {
    EditContext context(execution_, spill_);
    ABSL_RETURN_IF_ERROR(edit(context));
    AddWarnings(context.outcome(), report());
    proved_valid_ &= !context.outcome().changed;
    return context.reader().status();
  }

  absl::Status Repair(Model& model) {
    if (std::exchange(repaired_, true)) return absl::OkStatus();
    return Edit([&](EditContext& context) {
      RepairModel(model, context);
      return absl::OkStatus();
    });
  }

  absl::Status RunStep(const Step& step, Model& model) {
    if (!step.pass->judges_input) ABSL_RETURN_IF_ERROR(Repair(model));
    Enter(v1::STAGE_PASS, step.pass->name);
    const Clock::time_point start = Clock::now();
    ABSL_ASSIGN_OR_RETURN(const PassOutcome outcome, step.Run(model, execution_, spill_, trials_));
    ABSL_RETURN_IF_ERROR(CheckNodes(model, step.pass->name, job_.limits()));
    AddPass(step.pass->name, outcome, SecondsSince(start), report());
    for (const auto& meter : outcome.losses) meters_.emplace_back(step.pass->name, meter);
    AccountFor(step, outcome, verify_options_);
    trials_.renamed = verify_options_.renamed;
    used_trials_ |= outcome.ran_the_model;
    changed_ |= outcome.changed;
    proved_valid_ = outcome.proved_valid || (proved_valid_ && !outcome.changed);
    return absl::OkStatus();
  }

  // If ONNX Runtime's optimizer takes the input, it has to take the result. Any pass may have led
  // into a trap, and a later one would remove the way around it, so this comes after them all.
  absl::Status Finish(Model& model) {
    if (!model.flaws().empty()) ABSL_RETURN_IF_ERROR(Repair(model));
    if (!changed_ || leaves_onnx()) return absl::OkStatus();
    return Edit([&](EditContext& context) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(Traps traps, FindTraps(model, context.reader()));
      if (traps.empty()) return absl::OkStatus();
      ABSL_ASSIGN_OR_RETURN(LoadedModel input, ReadModel(inputs_, spill_));
      ABSL_ASSIGN_OR_RETURN(const Traps old_traps, FindTraps(input.model, context.reader()));
      // An input that has a trap and runs all the same may do so only at its own opset.
      if (input.model.opset() == model.opset()) {
        for (const std::string_view trap : old_traps) traps.erase(trap);
      }
      model.ForgetNames();
      return AvoidTraps(model, traps, context);
    });
  }

  // The result is never worse than the input. These two return the faults that it has all the same.
  // Most have none, so one check will do, and only after a fault does the chain start over.
  absl::StatusOr<std::vector<Fault>> RunThenCheck(Model& model) {
    for (const Step& step : standard_steps()) ABSL_RETURN_IF_ERROR(RunStep(step, model));
    ABSL_RETURN_IF_ERROR(Finish(model));
    if (proved_valid_) return std::vector<Fault>();
    Enter(v1::STAGE_CHECKING);
    ABSL_ASSIGN_OR_RETURN(std::vector<Fault> faults, FindFaults(model));
    if (faults.empty() || !changed_) return faults;
    model = Model();
    result_.Clear();
    meters_.clear();
    verify_options_ = {};
    trials_.renamed.clear();
    repaired_ = false;
    ABSL_ASSIGN_OR_RETURN(model, Read());
    return RunWithChecks(model);
  }

  // Corrects the input's stale records, checks after each pass, and fails at one that adds a fault.
  absl::StatusOr<std::vector<Fault>> RunWithChecks(Model& model) {
    std::span<const Step> steps = standard_steps();
    for (; !steps.empty() && steps.front().pass->judges_input; steps = steps.subspan(1)) {
      ABSL_RETURN_IF_ERROR(RunStep(steps.front(), model));
    }
    ABSL_RETURN_IF_ERROR(Repair(model));
    ABSL_RETURN_IF_ERROR(Edit([&](EditContext& context) {
      CorrectRecords(model, context);
      return absl::OkStatus();
    }));
    const std::optional<std::string> undefined = UndefinedName(model);
    ABSL_ASSIGN_OR_RETURN(Findings before, Examine(model));
    const auto blame = [&](std::string_view culprit) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(Findings after, Examine(model));
      if (const Fault* fault = NewFault(before, after)) {
        // Whatever depends on such a name fails in some way, whichever nodes it goes through.
        if (undefined) {
          return Error(
              Reason::kInvalidModel, "the model reads ", Quote(*undefined),
              ", which nothing defines.\nExport it again, or cut that part off with extract.");
        }
        return Error(Reason::kPassBrokeModel, culprit, " broke the model: ", fault->message,
                     "\nThis is a bug in onnxmill: please report it. Nothing was written.");
      }
      before = std::move(after);
      return absl::OkStatus();
    };
    for (const Step& step : steps) {
      ABSL_RETURN_IF_ERROR(RunStep(step, model));
      ABSL_RETURN_IF_ERROR(blame(step.pass->name));
    }
    ABSL_RETURN_IF_ERROR(Finish(model));
    ABSL_RETURN_IF_ERROR(blame("avoiding a trap of ONNX Runtime's"));
    return std::move(before.faults);
  }

  absl::Status Write(const Model& model, const v1::OutputSettings& settings) {
    Enter(v1::STAGE_WRITING);
    const LayoutOptions options = {
        .storage = leaves_onnx()
                       ? Storage::kOneFile
                       : StorageFor(settings.external_data(), report().input().has_external_data()),
        .model_name = settings.base_name(),
        .data_name = settings.data_name(),
        .max_data_file_bytes = settings.max_data_file_bytes()};
    ABSL_ASSIGN_OR_RETURN(Layout layout, LayOut(model, options));
    for (v1::Chunk& chunk : FindCopies(layout)) {
      // Verification reads the output, so it needs all of it.
      if (!job_.has_verify()) {
        layout.files[chunk.file()].skipped.push_back({chunk.offset(), chunk.copy().size()});
      }
      *result_.add_copies() = std::move(chunk);
    }
    ABSL_ASSIGN_OR_RETURN(const uint64_t bytes, CheckOutputBytes(layout, job_.limits()));
    ABSL_RETURN_IF_ERROR(reserve_(bytes));
    ABSL_RETURN_IF_ERROR(WriteFiles(layout, job_.output_folder(), execution_));

    v1::ModelSummary& summary = *report().mutable_output() = Summarize(model);
    summary.set_files(layout.files.size());
    summary.set_has_external_data(layout.files.size() > 1);
    for (const FileLayout& written : layout.files) {
      v1::File& file = *result_.add_files();
      file.set_name(written.name);
      file.set_size(written.size);
      file.set_role(result_.files_size() == 1 ? v1::FILE_ROLE_MODEL : v1::FILE_ROLE_DATA);
      summary.set_bytes(summary.bytes() + written.size);
    }
    for (const std::string& warning : layout.warnings) AddWarning(warning, report());

    const bool shapes_data_files = settings.max_data_file_bytes() > 0 ||
                                   settings.data_name() != settings.base_name() + ".data";
    if (shapes_data_files && options.storage != Storage::kExternal && layout.files.size() == 1) {
      AddWarning(
          "the output is one file, so `data_name` and `max_data_file_bytes` had no effect. Use "
          "`external_data` always to get a data file.",
          report());
    }
    return absl::OkStatus();
  }

  absl::Status VerifyOutput() {
    Enter(v1::STAGE_VERIFYING);
    v1::Verification& verification = *report().mutable_verification();
    if (leaves_onnx()) {
      verification.set_verdict(v1::VERDICT_NOT_VERIFIED);
      verification.set_standard(v1::STANDARD_LOSSLESS);
      verification.set_reason(
          absl::StrCat("what ", steps_.back().pass->name, " writes is not for ONNX Runtime."));
    } else {
      std::vector<ModelFile> outputs;
      for (const v1::File& file : result_.files()) {
        const std::filesystem::path path = NumberedFile(job_.output_folder(), outputs.size());
        ABSL_ASSIGN_OR_RETURN(const FileStamp stamp, StampOf(path));
        outputs.push_back({file.name(), path, stamp});
      }
      verify_options_.request = job_.verify();
      trials_.renamed.clear();
      ABSL_ASSIGN_OR_RETURN(verification,
                            VerifyFiles(inputs_, outputs, verify_options_, trials_, spill_));
    }
    for (const std::string& warning : verification.warnings()) AddWarning(warning, report());
    if (verification.verdict() == v1::VERDICT_NOT_VERIFIED && job_.verify().allow_unverified()) {
      AddWarning("not verified: " + absl::StrReplaceAll(verification.reason(), {{"\n", " "}}),
                 report());
    }
    return absl::OkStatus();
  }

  void WarnOfUnusedTrials() {
    if (job_.has_verify() || used_trials_ || (trials_.samples.empty() && trials_.dims.empty())) {
      return;
    }
    AddWarning("nothing ran the model, so `samples` and `dims` had no effect. Add `verify`.",
               report());
  }

  const worker::v1::Job& job_;
  std::vector<Step> steps_;
  const ProgressSink& on_progress_;
  const ReserveSpace& reserve_;
  Spill spill_;
  Execution execution_;
  std::vector<ModelFile> inputs_;
  TrialSettings trials_;
  VerifyOptions verify_options_;
  // With their passes.
  std::vector<std::pair<std::string_view, std::shared_ptr<LossMeter>>> meters_;
  v1::Progress progress_;
  worker::v1::JobResult result_;
  bool repaired_ = false;
  bool changed_ = false;
  bool used_trials_ = false;
  bool proved_valid_ = false;
};

}  // namespace

absl::StatusOr<worker::v1::JobResult> RunJob(const worker::v1::Job& job,
                                             std::span<const PassDescriptor> passes,
                                             const ProgressSink& on_progress,
                                             const ReserveSpace& reserve) {
  ABSL_ASSIGN_OR_RETURN(std::vector<Step> steps,
                        PlanSteps(job.passes(), !job.samples().empty(), passes));
  return JobRunner(job, std::move(steps), on_progress, reserve).Run();
}

}  // namespace onnxmill
