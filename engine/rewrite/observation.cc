#include "engine/rewrite/observation.h"

#include <utility>
#include <vector>

#include "engine/rewrite/clone.h"
#include "engine/rewrite/probes.h"

namespace onnxmill {

absl::StatusOr<Runner> Observing(const Model& model, std::span<const Value* const> values,
                                 const TrialSettings& settings, Spill& spill) {
  ABSL_ASSIGN_OR_RETURN(Clone clone, Clone::Of(model));
  const Execution execution;
  EditContext unreported(execution, spill);
  Analysis analysis = Analysis::OfModel(clone.model, unreported.reader());
  std::vector<Value*> probed;
  for (const Value* value : values) probed.push_back(clone[value]);
  AddProbes(probed, analysis);
  WidenToRun(clone.model, analysis, unreported);
  ABSL_RETURN_IF_ERROR(unreported.reader().status());
  return Runner(std::move(clone.model), settings, spill);
}

}  // namespace onnxmill
