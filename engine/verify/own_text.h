// Text that a language model writes itself, to be calibrated or judged on. Each text begins with a
// token that is drawn evenly, and goes on by the model's own probabilities, past any end token. So
// it takes no tokenizer. It depends on the model alone: not on the budget, the threads or a seed.

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/verify/decoder.h"

namespace onnxmill {

// Each has other texts.
enum class TextUse : uint8_t { kToFitWeights, kToSearch, kToVerify };

class OwnText {
 public:
  // Empty for a model that is no decoder. `trials` and `spill` have to outlive it.
  static absl::StatusOr<std::optional<OwnText>> Of(const Model& model,
                                                   std::vector<ModelInput> inputs, TextUse use,
                                                   const TrialSettings& trials, Spill& spill);

  const Decoder& decoder() const { return decoder_; }
  // Texts of the right sizes, which take no run.
  Samples Blank() const;
  absl::StatusOr<RunNeeds> Needs() const;

  // Empty if the model does not run so, or turns out not to be causal.
  absl::StatusOr<std::optional<Samples>> Write() const;

 private:
  struct Size {
    int64_t batches;
    int64_t rows;
    int64_t length;
  };
  class Writer;

  OwnText(Model model, Decoder decoder, TextUse use, const TrialSettings& trials, Spill& spill);

  Samples AsSamples(const std::vector<Ints>& texts) const;
  // Those of a batch at its last step. They have no content.
  Feeds LargestFeeds() const;

  Model model_;
  Decoder decoder_;
  TextUse use_;
  Size size_;
  TrialSettings trials_;
  Spill* spill_;
  bool holds_caches_ = false;  // Otherwise they wait in scratch space.
};

}  // namespace onnxmill
