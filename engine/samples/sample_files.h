// Matches the user's files with a model's inputs.

#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "engine/runtime/settings.h"
#include "engine/samples/model_inputs.h"
#include "engine/samples/stacks.h"
#include "engine/tensor/spill.h"

namespace onnxmill {

// The arrays of one file or folder: one sample, or a stack of them.
struct SampleSet {
  struct Array {
    std::string source;
    const ModelInput* input;
    Tensor tensor;
    Rows rows;
  };

  std::string name;
  int64_t samples = 1;
  std::vector<Array> arrays;
  std::vector<std::string> unused;  // The arrays that are for no input.
};

class SampleReader {
 public:
  // The arguments but `inputs` have to outlive it, and it has to outlive its sets.
  SampleReader(std::vector<ModelInput> inputs, const TrialSettings& settings, Spill& spill);

  // Whether each of these files is a set of its own: they are .npy files that name no input, and
  // the model needs only one.
  bool AreSeparate(std::span<const ModelFile> files) const;

  // NAME.npy, alone or in an .npz, is for the input NAME; any character but a letter or a digit may
  // be written as _. input_N.pb is for the input that its tensor names. Without a name, it is for
  // the Nth that has no default, as arr_N and row N of "inputs" are.
  absl::StatusOr<SampleSet> Open(std::span<const ModelFile> files, Batches batches) const;
  // For values that were made for the job's own input.
  SampleSet Open(std::string name, const Feeds& feeds) const;

  // Refuses the sample, with what was expected, unless each input that needs a value gets one of
  // its shape and its kind of type.
  absl::StatusOr<Feeds> Read(const SampleSet& set, int64_t sample) const;

 private:
  struct Found;

  absl::StatusOr<std::vector<Found>> ArraysIn(const ModelFile& file) const;
  absl::Status PlaceUnnamed(std::vector<Found>& found) const;
  absl::Status CheckNoneIsLost(std::span<const Found> found) const;
  std::vector<ModelInput> FormsOf(const ModelInput& input) const;
  bool Suits(const SavedArray& array, const ModelInput& input) const;
  absl::StatusOr<Tensor> FeedFor(const Tensor& tensor, const SampleSet::Array& array) const;
  std::string FirstName(const ModelInput& input) const;
  // These are null unless exactly one fits.
  const ModelInput* ByName(const std::string& name) const;
  const ModelInput* OnlyNeeded() const;

  std::vector<ModelInput> inputs_;
  const TrialSettings* settings_;
  Spill* spill_;
};

}  // namespace onnxmill
