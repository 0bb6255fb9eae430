// Writes the model that a plan describes. It keeps what plans share, which is the calibration and
// each rounded matrix, so a search may try many.

#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "passes/precision/precision.h"
#include "passes/quantization/layer_calibrator.h"
#include "passes/quantization/weight_plan.h"

namespace onnxmill {

struct QuantizedModel {
  Model model;
  // These are parts of the original.
  std::vector<const IntegerLayer*> layers;
  std::vector<const Node*> operators;  // The other nodes that compute in integers.
  std::vector<SharedWeight> weights;
  size_t tied_tables = 0;  // They read the codes of a layer, and are not among `weights`.
};

class Quantizer {
 public:
  // `model` has to stay as it is while this is in use.
  Quantizer(const Model& model, PassContext& context)
      : model_(model), context_(context), weights_(FindWeights(model)) {}

  const Model& model() const { return model_; }
  std::span<const Weight> weights() const { return weights_; }

  // For plans that round inputs.
  void UseCalibration(Calibration calibration) { calibration_ = std::move(calibration); }
  const Calibration& calibration() const { return calibration_; }
  // For plans with another method than the nearest code. They have to outlive this.
  void UseSamples(const SplitSamples& samples) { samples_ = &samples; }

  // Rounds what any of the plans stores, so that all of them take one calibration.
  absl::Status RoundAhead(std::span<const Plan> plans);
  // The weights that the plan stores, each with its matrix.
  absl::StatusOr<std::vector<SharedWeight>> Round(const Plan& plan);
  absl::StatusOr<QuantizedModel> Apply(const Plan& plan);
  // The same, but the report hears nothing of it. `weights` may stand in for those of Round.
  absl::StatusOr<Model> Try(const Plan& plan,
                            std::optional<std::vector<SharedWeight>> weights = {});

 private:
  absl::Status Write(const Plan& plan, QuantizedModel& result, EditContext& context) const;

  const Model& model_;
  PassContext& context_;
  std::vector<Weight> weights_;
  Calibration calibration_;
  const SplitSamples* samples_ = nullptr;
  std::map<SharedWeight::Key, std::optional<QuantizedMatrix>> matrices_;
};

}  // namespace onnxmill
