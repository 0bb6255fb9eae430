#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "engine/runtime/model_inputs.h"
#include "engine/runtime/session.h"
#include "engine/runtime/settings.h"

namespace onnxmill {

// A model of any size in ONNX Runtime.
//
// Its weights become inputs, and are fed with each run. So the graph stays far from 2 GiB, the
// weights are in memory once and only during a run, and ONNX Runtime is given no path at all.
class Runner {
 public:
  // What ONNX Runtime refuses is CANNOT_CONVERT; weights that would not fit, LIMIT_EXCEEDED.
  static absl::StatusOr<Runner> Load(Model model, const TrialSettings& settings, Probe probe = {});

  // Skips feeds that the model has no input for, and casts floats to the input's own type.
  absl::StatusOr<std::vector<RuntimeOutput>> Run(const Feeds& feeds) const;

 private:
  using InputTypes = absl::flat_hash_map<std::string, DataType>;

  Runner(RuntimeSession session, Feeds weights, InputTypes inputs)
      : session_(std::move(session)), weights_(std::move(weights)), inputs_(std::move(inputs)) {}

  RuntimeSession session_;
  Feeds weights_;
  InputTypes inputs_;
};

}  // namespace onnxmill
