#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/size.h"
#include "engine/runtime/image_form.h"
#include "engine/runtime/run_meter.h"
#include "files/model_files.h"

namespace onnxmill {

class Checkpoint;
struct Recording;

// From a name in a converted model to the name in the original, where they differ.
using OriginalNames = std::map<std::string, std::string>;

// What a chain has done to a model's inputs and outputs, by their names in the original.
struct InterfaceChanges {
  // The inputs that now take pixels.
  std::map<std::string, ImageForm> images;
  // The values that now have any number of rows, with the axis along which those follow each other.
  std::map<std::string, int64_t> batch_axes;

  bool operator==(const InterfaceChanges&) const = default;
};

// The memory for the weights and activations of a running model.
struct RunBudget {
  uint64_t bytes = 4 * kGiB;  // What pieces are cut to.
  // What a single node may take. It is more than `bytes` only where the user set no budget.
  uint64_t ceiling = 4 * kGiB;

  // `asked` is the user's budget, or 0, and `usable` all the memory of the process.
  static RunBudget Of(uint64_t asked, uint64_t usable);
};

// What a job runs its models on, to verify or to calibrate.
struct TrialSettings {
  // The user's own inputs: sets of files, each named SET/FILE. Without them, inputs are made up.
  std::vector<std::vector<ModelFile>> samples;
  // What the model meets when it is run on those as its users run it, if that is something else.
  std::shared_ptr<const Recording> recording;
  // Less than 1 where another model's errors will add to this one's.
  double share_of_limits = 1;
  // Samples name the inputs as the job's own input does.
  OriginalNames renamed;
  // The inputs that take pixels by now. Their samples may be normalized images all the same.
  std::map<std::string, ImageForm> images;
  // The outputs that decide, in which * stands for any text. Without any, their roles tell.
  std::vector<std::string> outputs;
  // Whether an earlier pass has made the model for an accelerator: see PassOutcome.
  bool is_for_an_accelerator = false;
  // The sizes of dynamic dimensions in made-up inputs.
  std::vector<std::pair<std::string, int64_t>> dims;
  uint64_t seed = 0;
  size_t least_draws = 1;  // Of made-up inputs.
  int threads = 1;
  // Whether what is computed may end up in a model, and so must not depend on the threads.
  bool is_repeatable = false;
  // Whether the job will verify its result.
  bool is_verified = false;
  RunBudget budget;
  std::shared_ptr<RunMeter> meter = std::make_shared<RunMeter>();
  std::shared_ptr<Checkpoint> checkpoint;  // Null unless the job saves its runs.
};

}  // namespace onnxmill
