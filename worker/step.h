#pragma once

#include <span>
#include <vector>

#include "passes/pass.h"
#include "protocol/chain_parser.h"

namespace onnxmill {

// A pass with its options: one link of a chain, ready to run.
struct Step {
  const PassDescriptor* pass;
  PassOptions options;
  bool runs_model = false;
  bool is_lossy = false;
  v1::Pass spelled_out;  // With every default.

  // An error names the pass.
  absl::StatusOr<PassOutcome> Run(Model& model, const Execution& execution, Spill& spill,
                                  const TrialSettings& trials, const Bounds& bounds = {}) const;
};

// Validates `chain`. The steps point into `passes`.
absl::StatusOr<std::vector<Step>> PlanSteps(const Chain& chain, bool has_samples,
                                            std::span<const PassDescriptor> passes);

}  // namespace onnxmill
