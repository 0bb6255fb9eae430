// How long ONNX Runtime takes for a plan on a CPU, by a table of its kernels' rates. No clock is
// read, so a choice that rests on it is the same on every machine.

#pragma once

#include <absl/container/flat_hash_map.h>

#include <span>
#include <vector>

#include "engine/rewrite/edit_context.h"
#include "engine/runtime/footprints.h"
#include "engine/samples/samples.h"
#include "passes/quantization/integer_layers.h"
#include "passes/quantization/plan.h"

namespace onnxmill {

// About as much as the worst fits in kernel_rates.inc are off by.
inline constexpr double kErrorOfTheRates = 0.15;

// Times are in nanoseconds. A model that has a cache is timed for one token.
class TimeModel {
 public:
  // For the sizes of the largest sample. `model` and `weights` have to outlive it.
  static absl::StatusOr<TimeModel> Of(const Model& model, std::span<const Weight> weights,
                                      const Samples& samples, EditContext& context);

  bool is_for_a_token() const { return is_for_a_token_; }

  // Of the whole model.
  double TimeOf(const Plan& plan) const;
  // Of one layer, and of the conversions around it if the other Convs are in integers. Null is
  // float.
  double TimeOf(const Layer& layer, const Form* form) const;
  // Of the whole model, with each layer in static int8 that gains by it.
  double LeastTime() const;

 private:
  // Convs that hand their results on in one layout, and the operators between them.
  struct Region {
    ValueSet made;
    absl::flat_hash_set<const Node*> nodes;
  };

  explicit TimeModel(const Model& model) : model_(&model) {}

  double Elements(const Value* value) const;
  double KernelTime(const Layer& layer, const Form* form) const;
  double OperatorTime(const Node& node) const;
  Region RegionOf(IntegerLayers layers) const;
  // How many values go into it or come out of it.
  double BorderOf(const Region& region) const;
  bool Leaves(const Value& value, const Region& region) const;

  const Model* model_;
  Footprints footprints_;
  bool is_for_a_token_ = false;
  double tokens_ = 1;  // What the sizes of the sample are divided by.
  absl::flat_hash_map<LayerId, const Weight*> weights_;
  std::vector<IntegerLayer> static_layers_;  // All that could be.
  Region all_static_;
};

}  // namespace onnxmill
