#include "engine/rewrite/observation.h"

#include <utility>
#include <vector>

#include "engine/rewrite/probes.h"

namespace onnxmill {

absl::StatusOr<Runner> Observing(const Model& model, std::span<const Value* const> values,
                                 const TrialSettings& settings, Spill& spill) {
  CloneMap clone;
  Model copy = model.Clone(&clone);
  const Execution execution;
  EditContext unreported(execution, spill);
  Analysis analysis = Analysis::OfModel(copy, unreported.reader());
  std::vector<Value*> probed;
  for (const Value* value : values) probed.push_back(clone[value]);
  AddProbes(probed, analysis);
  WidenToRun(copy, analysis, unreported);
  ABSL_RETURN_IF_ERROR(unreported.reader().status());
  return Runner(std::move(copy), settings, spill);
}

}  // namespace onnxmill
