#include "client/folder_job.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/numbers.h"
#include "base/duration.h"
#include "base/text.h"
#include "client/export_config.h"
#include "client/folder_output.h"
#include "client/folder_plan.h"

namespace onnxmill::client {
namespace {

constexpr double kShareOfADecoder = 0.5;

absl::Status OfModel(const absl::Status& error, const std::string& model) {
  if (HasReason(error, Reason::kCancelled)) return error;
  absl::Status named = WithContext(error, Quote(model));
  error.ForEachPayload(
      [&](std::string_view key, const absl::Cord& it) { named.SetPayload(key, it); });
  v1::Report report = ReportOf(error).value_or(v1::Report());
  report.set_model(model);
  return WithReport(std::move(named), report);
}

class FolderJob {
 public:
  FolderJob(const Job& job, FolderPlan plan, Converter& converter)
      : job_(job), plan_(std::move(plan)), converter_(converter) {}

  absl::StatusOr<JobResult> Run() && {
    switch (job_.start.task()) {
      case v1::TASK_INSPECT:
        ABSL_RETURN_IF_ERROR(InspectAll());
        break;
      case v1::TASK_COMPARE:
        ABSL_RETURN_IF_ERROR(CompareAll());
        break;
      default:
        ABSL_RETURN_IF_ERROR(ConvertAll());
    }
    Summarize();
    return std::move(result_);
  }

 private:
  bool IsChosen(const std::filesystem::path& model) const {
    return std::ranges::count(plan_.models, model, &FolderPlan::Model::path) > 0;
  }

  // An encoder comes after its decoders, and gets what they have left of `max_drop`.
  double ShareTakenBy(const std::filesystem::path& decoder) const {
    if (!IsChosen(decoder)) return 0;
    const auto& done = result_.report.models();
    const auto report = std::ranges::find(done, Printable(decoder.native()), &v1::Report::model);
    if (report == done.end() || !report->variants().empty()) return kShareOfADecoder;
    const v1::Optimization& found = report->optimization();
    if (found.max_drop() <= 0 || found.limits().ByteSizeLong() > 0 ||
        std::cmp_greater_equal(found.chosen(), found.candidates_size())) {
      return kShareOfADecoder;
    }
    const double drop = found.candidates(static_cast<int>(found.chosen())).drop();
    return kShareOfADecoder * std::clamp(drop / found.max_drop(), 0.0, 1.0);
  }

  absl::StatusOr<Job> JobFor(const std::filesystem::path& model) const {
    Job one = job_;
    one.input = job_.input / model;
    const Ensemble ensemble = EnsembleOf(model, job_.input);
    if (ensemble.part == v1::PART_UNSPECIFIED || job_.samples.empty()) return one;
    const bool has_encoder =
        ensemble.part == v1::PART_ENCODER || ensemble.partners.contains(v1::PART_ENCODER);
    v1::Generation& generation = *one.start.mutable_generation();
    ABSL_ASSIGN_OR_RETURN(generation, ReadGeneration(model, job_.input, has_encoder));
    generation.set_part(ensemble.part);
    for (const auto& [part, path] : ensemble.partners) one.partners[part] = job_.input / path;
    const auto encoder = ensemble.partners.find(v1::PART_ENCODER);
    if (encoder != ensemble.partners.end() && IsChosen(encoder->second)) {
      generation.set_share_of_partners(kShareOfADecoder);
    }
    for (const std::filesystem::path& decoder : ensemble.decoders) {
      generation.set_share_of_partners(
          std::max(generation.share_of_partners(), ShareTakenBy(decoder)));
    }
    return one;
  }

  absl::StatusOr<JobResult> RunAs(const std::filesystem::path& model, Job one) const {
    const std::string name = Printable(model.native());
    one.on_progress = [&](v1::Progress progress) {
      progress.set_model(name);
      job_.on_progress(progress);
    };
    if (job_.timeout) {
      one.timeout =
          *job_.timeout - std::chrono::floor<std::chrono::milliseconds>(Clock::now() - begun_);
      if (one.timeout->count() <= 0) return TimedOut();
    }
    absl::StatusOr<JobResult> done = converter_.Run(one);
    if (!done.ok()) return OfModel(done.status(), name);
    done->report.set_model(name);
    done->inspection.set_model(name);
    return done;
  }

  absl::Status InspectAll() {
    for (const FolderPlan::Model& model : plan_.models) {
      Job one = {.input = job_.input / model.path, .stop = job_.stop};
      one.start.set_task(v1::TASK_INSPECT);
      *one.start.mutable_trials() = job_.start.trials();
      ABSL_ASSIGN_OR_RETURN(JobResult done, RunAs(model.path, std::move(one)));
      *result_.inspection.add_models() = std::move(done.inspection);
    }
    return absl::OkStatus();
  }

  absl::Status CompareAll() {
    for (const FolderPlan::Model& model : plan_.models) {
      if (StampOf(job_.target / model.path).ok()) continue;
      return Error(Reason::kBadPath, Quote(job_.target.native()), " is no folder that has ",
                   Quote(model.path.native()),
                   ".\nName two folders, and choose the models that both have with `only`.");
    }
    for (const FolderPlan::Model& model : plan_.models) {
      ABSL_ASSIGN_OR_RETURN(Job one, JobFor(model.path));
      one.target = job_.target / model.path;
      ABSL_ASSIGN_OR_RETURN(JobResult done, RunAs(model.path, std::move(one)));
      *done.report.mutable_warnings() = done.report.verification().warnings();
      *result_.report.add_models() = std::move(done.report);
    }
    return ComparePairs([&](const std::filesystem::path& it) { return job_.target / it; }, "");
  }

  // Each encoder with each decoder, where both have changed. `place` finds a result.
  absl::Status ComparePairs(const auto& place, const std::string& variant) {
    for (const FolderPlan::Model& model : plan_.models) {
      for (const std::filesystem::path& decoder : EnsembleOf(model.path, job_.input).decoders) {
        if (!IsChosen(decoder) || job_.samples.empty()) continue;
        ABSL_ASSIGN_OR_RETURN(Job one, JobFor(model.path));
        v1::Start start;
        start.set_task(v1::TASK_COMPARE);
        *start.mutable_trials() = one.start.trials();
        *start.mutable_generation() = one.start.generation();
        *start.mutable_verify()->mutable_tolerance() = ToleranceOfAPair();
        start.mutable_verify()->set_allow_unverified(AllowsUnverified());
        one.start = std::move(start);
        one.target = place(PathOfVariant(model.path, variant));
        one.partners[v1::PART_DECODER] = job_.input / decoder;
        one.partners[v1::PART_OTHER_DECODER] = place(PathOfVariant(decoder, variant));
        const std::string name = absl::StrCat(PathOfVariant(model.path, variant).native(), " with ",
                                              PathOfVariant(decoder, variant).filename().native());
        ABSL_ASSIGN_OR_RETURN(JobResult done, RunAs(name, std::move(one)));
        *result_.report.add_pairs() = std::move(done.report);
      }
    }
    return absl::OkStatus();
  }

  bool AllowsUnverified() const {
    return !job_.start.has_verify() || job_.start.verify().allow_unverified();
  }

  v1::Tolerance ToleranceOfAPair() const {
    // A pass may have been allowed more than verification's defaults allow.
    double drop = 0;
    for (const v1::Pass& pass : job_.start.passes()) {
      const auto given = std::ranges::find(pass.options(), "max_drop", &v1::Option::key);
      if (given != pass.options().end() && !absl::SimpleAtod(given->value(), &drop)) drop = 0;
    }
    v1::Tolerance tolerance = ToleranceForADrop(drop);
    tolerance.MergeFrom(job_.start.verify().tolerance());
    return tolerance;
  }

  bool HasPairs() const {
    const auto is_chosen = [&](const std::filesystem::path& it) { return IsChosen(it); };
    return !job_.samples.empty() && !job_.start.no_verify() &&
           std::ranges::any_of(plan_.models, [&](const FolderPlan::Model& it) {
             return std::ranges::any_of(EnsembleOf(it.path, job_.input).decoders, is_chosen);
           });
  }

  absl::Status ConvertAll() {
    ABSL_ASSIGN_OR_RETURN(FolderOutput output, FolderOutput::Create(job_, HasPairs()));
    // A fault of a configuration costs no work.
    for (const FolderPlan::Model& it : plan_.models) ABSL_RETURN_IF_ERROR(JobFor(it.path).status());
    for (const FolderPlan::Model& model : plan_.models) {
      ABSL_ASSIGN_OR_RETURN(Job one, JobFor(model.path));
      ABSL_RETURN_IF_ERROR(output.Direct(one, model.path));
      *one.start.mutable_output() = model.output;
      ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> names, NamesInGenaiConfig(one.input));
      one.start.mutable_configured_names()->Assign(names.begin(), names.end());
      ABSL_ASSIGN_OR_RETURN(JobResult done, RunAs(model.path, std::move(one)));
      *result_.report.add_models() = std::move(done.report);
    }
    if (HasPairs()) ABSL_RETURN_IF_ERROR(CheckPairs(output));
    for (const FolderPlan::Carried& file : plan_.carried) ABSL_RETURN_IF_ERROR(Carry(file, output));
    result_.report.set_ok(true);
    return output.Commit();
  }

  absl::Status CheckPairs(const FolderOutput& output) {
    const auto place = [&](const std::filesystem::path& it) {
      return output.PlaceFor(it).value_or("");
    };
    ABSL_RETURN_IF_ERROR(ComparePairs(place, ""));
    for (const v1::Variant& variant : job_.start.variants()) {
      ABSL_RETURN_IF_ERROR(ComparePairs(place, variant.name()));
    }
    v1::Verify request;
    request.set_allow_unverified(AllowsUnverified());
    for (v1::Report& pair : *result_.report.mutable_pairs()) {
      const absl::Status verdict = CheckVerdict(pair.verification(), request);
      if (!verdict.ok()) return OfModel(WithReport(verdict, pair), pair.model());
      pair.set_ok(true);
    }
    return absl::OkStatus();
  }

  static absl::Status Carry(const FolderPlan::Carried& carried, FolderOutput& output) {
    const ModelFile& file = carried.file;
    if (output.Has(file.name)) {
      if (!carried.is_needed) return absl::OkStatus();
      return Error(
          Reason::kBadPath, "a result would replace ", Quote(file.name),
          ", which a model needs that is not converted.\nChoose that one with `only` too.");
    }
    ABSL_RETURN_IF_ERROR(output.Copy(file));
    return CheckUnchanged(file);
  }

  void Summarize() {
    v1::Report& whole = result_.report;
    whole.set_seconds(SecondsSince(begun_));
    for (const auto* reports : {&whole.models(), &whole.pairs()}) {
      for (const v1::Report& it : *reports) {
        whole.set_version(it.version());
        whole.set_commit(it.commit());
        whole.set_runtime_version(it.runtime_version());
        whole.set_sent_bytes(whole.sent_bytes() + it.sent_bytes());
        whole.set_received_bytes(whole.received_bytes() + it.received_bytes());
        whole.set_runs_resumed(whole.runs_resumed() + it.runs_resumed());
        for (const std::string& warning : WarningsOf(it)) {
          whole.add_warnings(absl::StrCat(Quote(it.model()), ": ", warning));
        }
      }
    }
  }

  const Job& job_;
  const FolderPlan plan_;
  Converter& converter_;
  const Clock::time_point begun_ = Clock::now();
  JobResult result_;
};

}  // namespace

absl::StatusOr<JobResult> RunFolderJob(const Job& job, Converter& converter) {
  ABSL_ASSIGN_OR_RETURN(FolderPlan plan, PlanFolder(job));
  return FolderJob(job, std::move(plan), converter).Run();
}

}  // namespace onnxmill::client
