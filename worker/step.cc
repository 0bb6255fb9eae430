#include "worker/step.h"

#include <algorithm>

#include "engine/analysis/newer_nodes.h"
#include "protocol/chain_validation.h"
#include "worker/capabilities.h"

namespace onnxmill {

absl::StatusOr<PassOutcome> Step::Run(Model& model, const Execution& execution, Spill& spill,
                                      const TrialSettings& trials, const Bounds& bounds) const {
  model.ForgetNames();
  PassContext context(options, execution, spill, trials, bounds);
  absl::Status status = pass->ignores_operators
                            ? absl::OkStatus()
                            : CheckMeansTheSameAsBefore(model, context.reader());
  if (status.ok()) status = pass->run(model, context);
  // A failed read comes first: it may be why the pass refused.
  if (!context.reader().status().ok()) return WithContext(context.reader().status(), pass->name);
  if (!status.ok()) return WithContext(status, pass->name);
  return context.outcome();
}

absl::StatusOr<std::vector<Step>> PlanSteps(const Chain& chain, bool has_samples,
                                            std::span<const PassDescriptor> passes) {
  const v1::Capabilities capabilities = DescribeCapabilities(passes);
  ABSL_ASSIGN_OR_RETURN(const Chain valid, ValidateChain(chain, capabilities));
  if (!has_samples) ABSL_RETURN_IF_ERROR(CheckNeedsNoSamples(valid, capabilities));
  std::vector<Step> steps;
  for (const v1::Pass& pass : valid) {
    Step& step =
        steps.emplace_back(&*std::ranges::find(passes, pass.name(), &PassDescriptor::name));
    for (const v1::Option& option : pass.options()) step.options.Add(option.key(), option.value());
    step.spelled_out = pass;
    step.runs_model = RunsModel(pass, capabilities) || (has_samples && step.pass->takes_samples);
    step.is_lossy = IsLossy(pass, capabilities);
    for (const OptionDescriptor& option : step.pass->options) {
      if (option.check == nullptr) continue;
      const absl::Status status = option.check(step.options);
      if (!status.ok()) return WithContext(status, pass.name());
    }
  }
  return steps;
}

}  // namespace onnxmill
