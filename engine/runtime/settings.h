#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "files/model_files.h"

namespace onnxmill {

// What a job runs its models on, to verify or to calibrate.
struct TrialSettings {
  // The user's own inputs: sets of files named NAME.npy or input_N.pb, each under SET/. Without
  // them, inputs are made up.
  std::vector<std::vector<ModelFile>> samples;
  // The sizes of dynamic dimensions in made-up inputs.
  std::vector<std::pair<std::string, int64_t>> dims;
  uint64_t seed = 0;
  int threads = 1;
  uint64_t memory_bytes = 0;  // 0 means no limit.
};

}  // namespace onnxmill
