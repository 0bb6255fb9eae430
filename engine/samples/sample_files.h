// Matches the user's files with a model's inputs.

#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/runtime/settings.h"
#include "engine/samples/model_inputs.h"
#include "engine/tensor/spill.h"

namespace onnxmill {

struct SampleSet {
  Feeds feeds;
  std::vector<std::string> filled;  // The inputs that it has no file for.
  std::vector<std::string> unused;  // The arrays that are for no input.
};

class SampleReader {
 public:
  // The arguments but `inputs` have to outlive it.
  SampleReader(std::vector<ModelInput> inputs, const TrialSettings& settings, Spill& spill);

  // Whether each of these files is a sample of its own: they are .npy files that name no input, and
  // the model needs only one.
  bool AreSeparate(std::span<const ModelFile> files) const;

  // Refuses the set, with what was expected, unless each input that needs a value gets one of its
  // shape and its kind of type.
  //
  // NAME.npy, alone or in an .npz, is for the input NAME; any character but a letter or a digit may
  // be written as _. input_N.pb is for the input that its tensor names, or else for the Nth that
  // has no default.
  absl::StatusOr<SampleSet> Read(std::span<const ModelFile> files) const;

 private:
  struct Array;

  absl::StatusOr<std::vector<Array>> ReadArrays(const ModelFile& file) const;
  absl::StatusOr<Tensor> FeedFor(const Array& array) const;
  std::string FirstName(const ModelInput& input) const;
  // These are null unless exactly one fits.
  const ModelInput* ByName(const std::string& name) const;
  const ModelInput* OnlyNeeded() const;

  std::vector<ModelInput> inputs_;
  const TrialSettings* settings_;
  Spill* spill_;
};

// What messages call the sample that is made of `files`.
std::string SampleName(std::span<const ModelFile> files);

}  // namespace onnxmill
