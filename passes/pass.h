// What a pass is. To add one: a file that defines its descriptor, a line in pipeline/registry.cc,
// and a test file.

#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"  // IWYU pragma: export
#include "base/parallel.h"
#include "passes/ir/model.h"  // IWYU pragma: export
#include "passes/tensor/spill.h"

namespace onnxmill {

class LossMeter;
struct TrialSettings;

enum class OptionType : uint8_t { kBool, kInt, kSize, kString };

struct OptionDescriptor {
  std::string_view key;
  OptionType type;
  std::string_view summary;
  std::optional<std::string_view> default_value;
  bool repeated = false;
  bool required = false;
  // In lower case. Any other value is refused before the model is uploaded.
  std::vector<std::string_view> choices;
};

// The options of one run of a pass, already checked against its descriptor.
class PassOptions {
 public:
  void Add(std::string key, std::string value) {
    values_[std::move(key)].push_back(std::move(value));
  }

  bool Has(std::string_view key) const { return values_.contains(key); }
  // These are for options that are required, have a default, or are known to be there.
  bool Bool(std::string_view key) const { return String(key) == "true"; }
  int64_t Int(std::string_view key) const { return std::stoll(String(key)); }
  uint64_t Size(std::string_view key) const { return std::stoull(String(key)); }
  const std::string& String(std::string_view key) const {
    return values_.find(key)->second.front();
  }
  // Every value of a repeated option, in order.
  std::vector<std::string> Strings(std::string_view key) const {
    return Has(key) ? values_.find(key)->second : std::vector<std::string>();
  }

  // The values of two repeated options that pair up in order.
  absl::StatusOr<std::vector<std::pair<std::string, std::string>>> Pairs(
      std::string_view first, std::string_view second) const;

 private:
  std::map<std::string, std::vector<std::string>, std::less<>> values_;
};

// The coarsest form that a pass put numbers into, from fine to coarse.
enum class Rounding : uint8_t { kNone, kFloat16Weights, kFloat16, kInt8, kBfloat16, kInt4 };

// A node that a pass left in a higher precision.
struct KeptNode {
  std::string node;
  std::string why;
};

// What a pass did.
struct PassOutcome {
  bool changed = false;
  std::map<std::string, int64_t, std::less<>> counters;
  std::vector<std::string> warnings;
  // Whether the pass ran the full check on the model as it left it, and found nothing.
  bool proved_valid = false;
  Rounding rounding = Rounding::kNone;
  // They fill as the tensors are read, so they are complete once the model is written.
  std::vector<std::shared_ptr<LossMeter>> losses;
  std::vector<KeptNode> kept;
  // The old and the new name of each input and output that got another. All apply at once.
  std::vector<std::pair<std::string, std::string>> renames;
  bool ran_the_model = false;
};

// One run of a pass: what it is given, and where it says what it did.
class PassContext {
 public:
  PassContext(PassOptions options, const Execution& execution, Spill& spill,
              const TrialSettings* trials = nullptr)
      : options_(std::move(options)), execution_(execution), spill_(spill), trials_(trials) {}

  const PassOptions& options() const { return options_; }
  const Execution& execution() const { return execution_; }
  Spill& spill() { return spill_; }
  // What to run the model on, for a pass that does. Every step of a job has them.
  const TrialSettings& UseTrials() {
    outcome_.ran_the_model = true;
    return *trials_;
  }

  // Counts a change to the model. Every change has to be counted.
  template <std::integral Amount = int>
  void Count(std::string_view counter, Amount amount = 1) {
    outcome_.changed |= amount != 0;
    outcome_.proved_valid &= amount == 0;
    Note(counter, static_cast<int64_t>(amount));
  }
  // Counts something that is not a change, such as a reason to leave a tensor alone.
  void Note(std::string_view counter, int64_t amount = 1) {
    if (amount != 0) outcome_.counters[std::string(counter)] += amount;
  }
  int64_t counter(std::string_view name) const {
    const auto found = outcome_.counters.find(name);
    return found == outcome_.counters.end() ? 0 : found->second;
  }
  // One printable line. Names go through Quote().
  void Warn(std::string warning) { outcome_.warnings.push_back(std::move(warning)); }
  // Says that `count` of `noun` were left alone for being only the defaults of inputs, if any were.
  void WarnOfOverridable(int64_t count, std::string_view noun);
  void NoteProvedValid() { outcome_.proved_valid = true; }
  void NoteRounding(Rounding rounding) {
    outcome_.rounding = std::max(outcome_.rounding, rounding);
  }
  void NoteLoss(std::shared_ptr<LossMeter> meter) { outcome_.losses.push_back(std::move(meter)); }
  void NoteKept(KeptNode node) { outcome_.kept.push_back(std::move(node)); }
  void NoteRename(std::string from, std::string to) {
    outcome_.renames.emplace_back(std::move(from), std::move(to));
  }

  const PassOutcome& outcome() const { return outcome_; }

 private:
  PassOptions options_;
  const Execution& execution_;
  Spill& spill_;
  const TrialSettings* trials_;
  PassOutcome outcome_;
};

// Feeds validation, GetCapabilities, the CLI's help and the docs.
struct PassDescriptor {
  std::string_view name;
  std::string_view summary;
  std::string_view details;
  std::vector<OptionDescriptor> options;
  bool reads_weights = false;
  // Its result is one file in a dialect that is not standard ONNX. So it comes last in a chain, and
  // after the full check.
  bool leaves_onnx = false;
  // After an error the model is dropped, so it may be left half-edited.
  absl::Status (*run)(Model&, PassContext&);
};

}  // namespace onnxmill
