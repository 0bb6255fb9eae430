#include "worker/draft.h"

#include "base/duration.h"
#include "engine/io/reader.h"
#include "engine/rewrite/input_repairs.h"
#include "engine/rewrite/runtime_traps.h"
#include "engine/samples/samples.h"
#include "worker/limits.h"
#include "worker/recording.h"
#include "worker/report.h"
#include "worker/verification.h"

namespace onnxmill {
namespace {

// A name that a node reads and nothing defines, if there is one.
std::optional<std::string> UndefinedName(const Model& model) {
  for (const Graph* graph : model.AllGraphs()) {
    for (const Value* value : graph->values()) {
      if (!value->is_defined() && !value->uses().empty()) return value->name();
    }
  }
  return std::nullopt;
}

absl::flat_hash_set<std::string> PortsOf(const Model& model) {
  absl::flat_hash_set<std::string> names;
  for (const auto& values : {model.graph().inputs(), model.graph().outputs()}) {
    for (const Value* value : values) names.insert(value->name());
  }
  return names;
}

}  // namespace

absl::StatusOr<Draft> Draft::OfInput(JobContext& job, Checks checks) {
  job.Enter(v1::STAGE_READING);
  const v1::Limits& limits = job.limits;
  ABSL_ASSIGN_OR_RETURN(LoadedModel loaded, ReadModel(job.inputs, job.spill, MissingData::kRefuse,
                                                      GraphLimitsOf(limits)));
  v1::ModelSummary summary = Summarize(loaded, job.inputs);
  ABSL_RETURN_IF_ERROR(CheckTensorBytes(summary, limits));
  ABSL_RETURN_IF_ERROR(RecordTrials(loaded.model, job));
  ABSL_RETURN_IF_ERROR(CheckCanVerify(loaded.model, job));
  Draft draft(job, std::move(loaded.model), checks);
  *draft.report().mutable_input() = std::move(summary);
  const absl::flat_hash_set<std::string> ports = PortsOf(draft.model_);
  std::ranges::copy_if(job.start.configured_names(),
                       std::back_inserter(draft.state_.configured_names),
                       [&](const std::string& it) { return ports.contains(it); });
  return draft;
}

absl::Status Draft::CheckConfiguredNames() const {
  const absl::flat_hash_set<std::string> ports = PortsOf(model_);
  for (const std::string& name : state_.configured_names) {
    if (ports.contains(name)) continue;
    return Error(Reason::kCannotConvert, "genai_config.json names ", Quote(name),
                 ", which the model would no longer have.\nLeave out the pass that renames or "
                 "removes it.");
  }
  return absl::OkStatus();
}

Draft Draft::Fork(Checks checks) const {
  Draft fork(*job_, model_.Clone(), checks);
  fork.state_ = state_;
  return fork;
}

absl::StatusOr<bool> Draft::Edit(absl::FunctionRef<absl::Status(EditContext&)> edit) {
  EditContext context(job_->execution, job_->spill);
  ABSL_RETURN_IF_ERROR(edit(context));
  AddWarnings(context.outcome(), report());
  state_.proved_valid &= !context.outcome().changed;
  ABSL_RETURN_IF_ERROR(context.reader().status());
  return context.outcome().changed;
}

absl::Status Draft::Repair() {
  if (std::exchange(state_.repaired, true)) return absl::OkStatus();
  return Edit([&](EditContext& context) {
           RepairModel(model_, context);
           return absl::OkStatus();
         })
      .status();
}

absl::Status Draft::RunStep(const Step& step) {
  if (!step.pass->judges_input) ABSL_RETURN_IF_ERROR(Repair());
  job_->Enter(v1::STAGE_PASS, step.pass->name);
  const Clock::time_point start = Clock::now();
  const TrialSettings trials = TrialsInTheChain(job_->trials, model_, state_.lineage);
  if (step.runs_model && state_.has_new_inputs && !trials.samples.empty() &&
      state_.lineage.stand_in == nullptr) {
    state_.lineage.stand_in = std::make_shared<const Model>(model_.Clone());
    state_.lineage.renamed = {};
    state_.lineage.changes = {};
  }
  const Bounds bounds = {job_->limits.max_nodes(), state_.filters,
                         &job_->start.verify().tolerance()};
  ABSL_ASSIGN_OR_RETURN(const PassOutcome outcome,
                        step.Run(model_, job_->execution, job_->spill, trials, bounds));
  ABSL_RETURN_IF_ERROR(CheckNodes(model_, step.pass->name, job_->limits));
  job_->CountPass();
  AddPass(step.pass->name, outcome, SecondsSince(start), report());
  for (const auto& meter : outcome.losses) state_.meters.emplace_back(step.pass->name, meter);
  if (outcome.changed && FirstRuledOut(model_) == nullptr) {
    state_.broke_a_filter = {};
  } else if (outcome.changed && state_.broke_a_filter.empty()) {
    state_.broke_a_filter = step.pass->name;
  }
  if (outcome.filter) state_.filters.push_back(*outcome.filter);
  AccountFor(step, outcome, state_.lineage);
  state_.has_new_inputs |= outcome.has_new_inputs;
  state_.ran_the_model |= outcome.ran_the_model;
  state_.changed |= outcome.changed;
  state_.proved_valid = outcome.proved_valid || (state_.proved_valid && !outcome.changed);
  return absl::OkStatus();
}

const Node* Draft::FirstRuledOut(const Model& model) const {
  for (const OperatorFilter& filter : state_.filters) {
    for (const Node& node : model.AllNodes()) {
      if (filter.RulesOut(node)) return &node;
    }
  }
  return nullptr;
}

absl::Status Draft::CheckFilters() const {
  const Node* node = FirstRuledOut(model_);
  if (node == nullptr) return absl::OkStatus();
  const std::string type = Quote(node->full_type());
  if (!state_.broke_a_filter.empty()) {
    return Error(Reason::kCannotConvert, state_.broke_a_filter, " brought in ", type,
                 ", which lower_operators had ruled out.\nPut lower_operators after it, or allow "
                 "that operator.");
  }
  return Error(Reason::kCannotConvert, "the optimizer of ONNX Runtime fails on the result without ",
               type,
               ", which lower_operators has ruled out.\nAllow that operator, or for another "
               "runtime give `no_verify`.");
}

absl::Status Draft::BeginChecks() {
  if (state_.findings) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(Repair());
  ABSL_ASSIGN_OR_RETURN(state_.was_corrected, Edit([&](EditContext& context) {
                          CorrectRecords(model_, context);
                          return absl::OkStatus();
                        }));
  state_.undefined = UndefinedName(model_);
  ABSL_ASSIGN_OR_RETURN(state_.findings, Examine(model_));
  return absl::OkStatus();
}

absl::Status Draft::Blame(std::string_view culprit) {
  ABSL_ASSIGN_OR_RETURN(Findings after, Examine(model_));
  if (const Fault* fault = NewFault(*state_.findings, after)) {
    // Whatever depends on such a name fails in some way, whichever nodes it goes through.
    if (state_.undefined) {
      return Error(Reason::kInvalidModel, "the model reads ", Quote(*state_.undefined),
                   ", which nothing defines.\nExport it again, or cut that part off with extract.");
    }
    return Error(Reason::kPassBrokeModel, culprit, " broke the model: ", fault->message,
                 "\nThis is a bug in onnxmill: please report it. Nothing was written.");
  }
  state_.findings = std::move(after);
  return absl::OkStatus();
}

absl::Status Draft::Run(std::span<const Step> steps) {
  for (const Step& step : steps) {
    const bool is_checked =
        checks_ == Checks::kEachPass && (state_.findings || !step.pass->judges_input);
    if (is_checked) ABSL_RETURN_IF_ERROR(BeginChecks());
    ABSL_RETURN_IF_ERROR(RunStep(step));
    if (is_checked) ABSL_RETURN_IF_ERROR(Blame(step.pass->name));
  }
  return absl::OkStatus();
}

// If ONNX Runtime's optimizer takes the input, it has to take the result. Any pass may have led
// into a trap, and a later one would remove the way around it, so this comes after them all.
absl::Status Draft::AvoidNewTraps() {
  return Edit([&](EditContext& context) -> absl::Status {
           ABSL_ASSIGN_OR_RETURN(Traps traps, FindTraps(model_, context.reader()));
           if (traps.empty()) return absl::OkStatus();
           ABSL_ASSIGN_OR_RETURN(LoadedModel input, ReadModel(job_->inputs, job_->spill));
           ABSL_ASSIGN_OR_RETURN(const Traps old_traps, FindTraps(input.model, context.reader()));
           // An input that has a trap and runs all the same may do so only at its own opset.
           if (input.model.opset() == model_.opset()) {
             for (const std::string_view trap : old_traps) traps.erase(trap);
           }
           model_.ForgetNames();
           // A list of operators is for another runtime, whose limits then come first.
           if (job_->start.no_verify() && !state_.filters.empty()) {
             Model trial = model_.Clone();
             EditContext unreported(job_->execution, job_->spill);
             ABSL_RETURN_IF_ERROR(AvoidTraps(trial, traps, unreported));
             if (FirstRuledOut(trial) != nullptr) return absl::OkStatus();
           }
           return AvoidTraps(model_, traps, context);
         })
      .status();
}

absl::StatusOr<bool> Draft::Finish(const Step* last) {
  if (checks_ == Checks::kEachPass) ABSL_RETURN_IF_ERROR(BeginChecks());
  if (!model_.flaws().empty()) ABSL_RETURN_IF_ERROR(Repair());
  if (state_.changed && last == nullptr) ABSL_RETURN_IF_ERROR(AvoidNewTraps());
  ABSL_RETURN_IF_ERROR(CheckFilters());
  std::vector<Fault> faults;
  if (checks_ == Checks::kEachPass) {
    ABSL_RETURN_IF_ERROR(Blame("avoiding a trap of ONNX Runtime's"));
    faults = state_.findings->faults;
  } else if (!state_.proved_valid) {
    job_->Enter(v1::STAGE_CHECKING);
    ABSL_ASSIGN_OR_RETURN(faults, FindFaults(model_));
    if (!faults.empty() && state_.changed) return false;
  }
  if (!faults.empty()) {
    AddWarning("the input fails ONNX's full check, and so does the output: " + Summarize(faults),
               report());
  }
  if (last != nullptr) ABSL_RETURN_IF_ERROR(RunStep(*last));
  return true;
}

void Draft::Close() {
  for (const auto& [pass, meter] : state_.meters) AddLoss(pass, *meter, report());
  state_.findings.reset();
  model_ = Model();
}

}  // namespace onnxmill
