// Edits a plan of stored weights by what runs of the model show: until it fits a size, or meets an
// accuracy limit.

#pragma once

#include "passes/precision/precision.h"
#include "passes/quantization/quantizer.h"

namespace onnxmill {

// The Harm of weights in their planned forms, by the value of the first holder.
using Harms = absl::flat_hash_map<const Value*, double>;

// The edits that may be tried.
struct SearchScope {
  bool widens = false;
  bool scales_channels = false;
};

// What calibrating, searching and verifying will take on such samples. It runs nothing.
absl::StatusOr<RunNeeds> NeedsOfThePlan(Quantizer& quantizer, const Plan& plan, SearchScope scope,
                                        const Samples& samples, PassContext& context);

// Rounds each weight in every form that it may get, in one calibration.
absl::Status RoundForTheSearch(Quantizer& quantizer, const Plan& plan, SearchScope scope);

// Takes channel scales if they lessen the harm on `unseen`, to which no weight was fitted.
absl::Status ScaleChannelsIfThatHelps(Quantizer& quantizer, Plan& plan, const Samples& unseen,
                                      PassContext& context);

// Refuses a size that the weights pass as they are planned. It reads none of them.
absl::Status CheckSizeIsInReach(Quantizer& quantizer, const Plan& plan, uint64_t max_size);

// Gives 8 bits to the weights with the most harm for each byte that this adds.
absl::StatusOr<Harms> WidenToSize(Quantizer& quantizer, Plan& plan, uint64_t max_size,
                                  const Samples& samples, PassContext& context);

// Gives weights 8 bits, or leaves them float, in the order of what that gains for each byte. With
// `is_final` it only checks the plan.
absl::Status WidenToTheLimit(Quantizer& quantizer, Plan& plan, bool is_final,
                             const SplitSamples& samples, PassContext& context);

}  // namespace onnxmill
