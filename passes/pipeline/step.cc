#include "passes/pipeline/step.h"

#include <algorithm>

#include "passes/pipeline/registry.h"
#include "proto/chain_validation.h"

namespace onnxmill {

absl::StatusOr<PassOutcome> Step::Run(Model& model, const Execution& execution, Spill& spill,
                                      const TrialSettings& trials) const {
  model.ForgetNames();
  PassContext context(options, execution, spill, &trials);
  if (const absl::Status status = pass->run(model, context); !status.ok()) {
    return WithContext(status, pass->name);
  }
  return context.outcome();
}

absl::StatusOr<std::vector<Step>> PlanSteps(const Chain& chain,
                                            std::span<const PassDescriptor> passes) {
  ABSL_ASSIGN_OR_RETURN(const Chain valid, ValidateChain(chain, DescribeCapabilities(passes)));
  std::vector<Step> steps;
  for (const v1::Pass& pass : valid) {
    Step& step =
        steps.emplace_back(&*std::ranges::find(passes, pass.name(), &PassDescriptor::name));
    for (const v1::Option& option : pass.options()) step.options.Add(option.key(), option.value());
  }
  return steps;
}

}  // namespace onnxmill
