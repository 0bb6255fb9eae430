#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "engine/runtime/runner.h"
#include "engine/samples/model_inputs.h"

namespace onnxmill {

// A model whose outputs go into its own next run, or another model's.
class Stepper {
 public:
  // `trials` and `spill` have to outlive it.
  Stepper(const Model& model, std::vector<ModelInput> inputs, const TrialSettings& trials,
          Spill& spill)
      : runner_(model.Clone(), trials, spill),
        inputs_(std::move(inputs)),
        trials_(trials),
        spill_(spill) {}

  const Model& model() const { return runner_.model(); }
  const std::vector<ModelInput>& inputs() const { return inputs_; }

  // The outputs for each of `all`, in scratch space. What the model refuses is BAD_SAMPLE.
  absl::StatusOr<std::vector<Feeds>> Run(const std::vector<Feeds>& all) const;

  // Puts the caches and states among `outputs` into `feeds`, under the names that `next` has for
  // them. A merged decoder returns an empty tensor for a cache that stays as it is.
  void Carry(const Feeds& outputs, const Stepper& next, Feeds& feeds) const;

 private:
  Runner runner_;
  std::vector<ModelInput> inputs_;
  const TrialSettings& trials_;
  Spill& spill_;
  // For each model that may come next, its input for each output.
  mutable std::map<const Stepper*, std::vector<std::string>> fed_to_;
};

// Replaces the feed of that name, or adds it.
void SetFeed(NamedValue feed, Feeds& feeds);

}  // namespace onnxmill
