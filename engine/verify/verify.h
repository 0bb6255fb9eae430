// Runs two models on the same inputs, and compares what they give.

#pragma once

#include <vector>

#include "engine/ir/model.h"
#include "engine/runtime/settings.h"
#include "engine/verify/tolerance.h"
#include "onnxmill/v1/verification.pb.h"

namespace onnxmill {

// What is known of how a model was made from its original.
struct Lineage {
  Rounding rounding = Rounding::kNone;
  OriginalNames renamed;
  InterfaceChanges changes;
  Provenance origin;
  bool is_calibrated = false;  // Whether a pass has run the model.
  // What `optimize` has held the model to. The request's own limits come before these.
  v1::Tolerance limits;
  // Takes the place of the original where the samples are not for that one's inputs: the model as
  // it was when it was first run on them. The other fields are then relative to it.
  std::shared_ptr<const Model> stand_in;
};

struct ConvertedModel {
  Model model;
  Lineage lineage;
};

// Only a verification that was asked for times the models. One by default takes a sample that the
// original refuses for an error, since it would let the model through unverified. One that a
// search makes does not look for the layer at fault.
enum class Occasion : uint8_t { kByDefault, kAsked, kToConfirm };

// Gives each converted model the result that it would get alone. Those that take the same inputs
// share the original's runs. A model that cannot be run, or that crashes ONNX Runtime, is a
// verdict. A bad sample is an error.
absl::StatusOr<std::vector<v1::Verification>> Verify(const Model& original,
                                                     std::vector<ConvertedModel> converted,
                                                     const v1::Verify& request, Occasion occasion,
                                                     const TrialSettings& trials, Spill& spill);

// Says what was not shown, if `request` lets the model through all the same.
void AddCaveat(const v1::Verify& request, v1::Verification& verification);

}  // namespace onnxmill
