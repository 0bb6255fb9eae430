// The inputs that a job runs a model on: the user's own, read one set at a time, or made-up ones.

#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/runtime/runner.h"
#include "engine/samples/made_up_inputs.h"
#include "engine/samples/sample_files.h"

namespace onnxmill {

// Some are calibrated on, and the others are judged on.
inline constexpr size_t kLeastSamplesForALimit = 4;

class Samples {
 public:
  // Reads each of the user's sets once, so that a bad one is refused before any is run. If the job
  // has a recording, that takes their place. Without `batches`, those of a few files are stacks,
  // and those of many stay, as the model will meet them.
  static absl::StatusOr<Samples> OfFiles(std::vector<ModelInput> inputs,
                                         const TrialSettings& settings, Spill& spill,
                                         std::optional<Batches> batches = {});
  explicit Samples(const MadeUpInputs& made_up);
  // Texts that the model has written itself.
  static Samples OfOwnText(const std::vector<Feeds>& texts);

  size_t size() const { return entries_.size(); }
  bool are_made_up() const { return reader_ == nullptr && !are_own_text_; }
  bool are_own_text() const { return are_own_text_; }
  const std::string& name(size_t index) const { return entries_[index].name; }
  absl::StatusOr<Feeds> Read(size_t index) const { return entries_[index].read(); }
  // Whether it follows another in one stack.
  bool continues_a_stack(size_t index) const { return entries_[index].continues_a_stack; }

  // These, and then `more`.
  Samples With(const Samples& more) const;
  // Every `step`th one, from `first` up to `end`.
  Samples Some(size_t first, size_t step, size_t end = SIZE_MAX) const;

  // Those whose index it takes.
  Samples Those(absl::FunctionRef<bool(size_t)> is_taken) const;

  // These are valid for as long as this object stays where it is.
  Selection Select(std::vector<size_t> indices) const;
  Selection Range(size_t begin, size_t end) const;
  Selection All() const { return Range(0, size()); }

  // The sizes of dynamic dimensions in made-up inputs.
  const std::map<std::string, int64_t>& dims() const { return dims_; }
  // What was filled in, and what is not used.
  const std::vector<std::string>& warnings() const { return warnings_; }
  const std::set<std::string>& filled() const { return filled_; }

 private:
  struct Entry {
    std::string name;
    std::function<absl::StatusOr<Feeds>()> read;
    FeedSizes sizes;
    bool continues_a_stack = false;
  };

  Samples() = default;
  absl::Status AddFiles(const TrialSettings& settings, std::optional<Batches> batches);
  absl::Status AddRecording(const Recording& recording);

  std::shared_ptr<const SampleReader> reader_;
  std::vector<Entry> entries_;
  bool are_own_text_ = false;
  std::map<std::string, int64_t> dims_;
  std::set<std::string> filled_;
  std::vector<std::string> warnings_;
};

// Calls `run` with the user's samples. Without any, it makes inputs up, and tries other sizes for
// as long as `run` fails with CANNOT_CONVERT or LIMIT_EXCEEDED. Returns the samples that worked.
absl::StatusOr<Samples> RunOnSamples(std::vector<ModelInput> inputs, const TrialSettings& settings,
                                     Spill& spill,
                                     absl::FunctionRef<absl::Status(const Samples&)> run);

}  // namespace onnxmill
