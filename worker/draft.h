#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/onnx/checker.h"
#include "engine/verify/verify.h"
#include "onnxmill/v1/report.pb.h"
#include "worker/job_context.h"
#include "worker/step.h"

namespace onnxmill {

// A result is never worse than the input. Most have no fault, so one check at the end will do.
// With kEachPass, the input's stale records are corrected first, and a pass that adds a fault
// fails.
enum class Checks : bool { kAtTheEnd, kEachPass };

// A model on its way through a chain, with what has been done to it.
class Draft {
 public:
  // Reads the job's input. `job` has to outlive the draft and its copies.
  static absl::StatusOr<Draft> OfInput(JobContext& job, Checks checks);

  // A copy that goes on with `checks`. It shares the payloads.
  Draft Fork(Checks checks) const;
  // Whether it is what it would be with Checks::kAtTheEnd.
  bool is_uncorrected() const { return !state_.was_corrected; }

  // For steps whose result is standard ONNX.
  absl::Status Run(std::span<const Step> steps);
  // Checks the result, and then runs `last`, a step that leaves ONNX, if there is one. False if a
  // pass may have added a fault: the chain then has to start over with Checks::kEachPass.
  absl::StatusOr<bool> Finish(const Step* last);
  // Fails if it has lost one of Start.configured_names.
  absl::Status CheckConfiguredNames() const;
  // Once the model is written: completes the report, and drops the model.
  void Close();

  const Model& model() const { return model_; }
  v1::Report& report() { return state_.report; }
  const Lineage& lineage() const { return state_.lineage; }
  bool ran_the_model() const { return state_.ran_the_model; }

 private:
  Draft(JobContext& job, Model model, Checks checks)
      : job_(&job), model_(std::move(model)), checks_(checks) {}

  // An edit of the job's own, whose warnings belong to no pass. True if it changed the model.
  absl::StatusOr<bool> Edit(absl::FunctionRef<absl::Status(EditContext&)> edit);
  absl::Status Repair();
  absl::Status RunStep(const Step& step);
  absl::Status AvoidNewTraps();
  // Null if lower_operators has ruled out none of the model's nodes.
  const Node* FirstRuledOut(const Model& model) const;
  absl::Status CheckFilters() const;
  // These two are for Checks::kEachPass.
  absl::Status BeginChecks();
  absl::Status Blame(std::string_view culprit);

  struct State {
    v1::Report report;
    Lineage lineage;
    // With their passes.
    std::vector<std::pair<std::string_view, std::shared_ptr<LossMeter>>> meters;
    std::optional<Findings> findings;      // Of the latest check.
    std::optional<std::string> undefined;  // A name that the input reads, and nothing defines.
    std::vector<OperatorFilter> filters;
    std::vector<std::string> configured_names;  // Those that the input has.
    std::string_view broke_a_filter;  // The pass that has brought back what one of them rules out.
    bool repaired = false;
    bool was_corrected = false;
    bool changed = false;
    bool ran_the_model = false;
    bool has_new_inputs = false;
    bool proved_valid = false;
  };

  JobContext* job_;
  Model model_;
  Checks checks_;
  State state_;
};

}  // namespace onnxmill
