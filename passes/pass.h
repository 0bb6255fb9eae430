// What a pass is. To add one: a file that defines its descriptor, a line in registry.cc,
// and a test file.

#pragma once

#include <cstdint>
#include <cstdlib>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"       // IWYU pragma: export
#include "engine/ir/model.h"  // IWYU pragma: export
#include "engine/rewrite/edit_context.h"
#include "engine/runtime/settings.h"

namespace onnxmill {

namespace v1 {
class Tolerance;
}

class PassOptions;
class Rewriter;

enum class OptionType : uint8_t { kBool, kInt, kFloat, kSize, kString };

struct OptionDescriptor {
  std::string_view key;
  OptionType type;
  std::string_view summary;
  std::optional<std::string_view> default_value;
  bool repeated = false;
  bool required = false;
  // In lower case. Any other value is refused before the model is uploaded.
  std::vector<std::string_view> choices;
  // With any value but its default, the pass runs the model, and only on the user's samples.
  bool needs_samples = false;
  // The same, but made-up inputs will do.
  bool runs_model = false;
  // With any value but its default, the pass is lossy.
  bool is_lossy = false;
  // Refuses what is wrong with this option, or with its absence, whatever the model is. It is
  // called before the upload, and so before `run`.
  absl::Status (*check)(const PassOptions&) = nullptr;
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
  double Float(std::string_view key) const { return std::strtod(String(key).c_str(), nullptr); }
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

// What the job, and the passes before this one, allow.
struct Bounds {
  uint64_t max_nodes = 0;  // 0 means no limit.
  std::vector<OperatorFilter> filters;
  const v1::Tolerance* limits = nullptr;  // Those that the job's verification was given.
};

// One run of a pass: what it is given, and where it says what it did.
class PassContext : public EditContext {
 public:
  PassContext(PassOptions options, const Execution& execution, Spill& spill,
              const TrialSettings& trials, Bounds bounds = {})
      : EditContext(execution, spill),
        options_(std::move(options)),
        trials_(trials),
        bounds_(std::move(bounds)) {}

  // For trying a pass out on a copy of the model. What it notes there is lost.
  PassContext Aside(PassOptions options = {}) const {
    return {std::move(options), execution(), spill(), trials_, bounds_};
  }

  const PassOptions& options() const { return options_; }
  // For a pass that runs others as parts of itself. Returns the options that it had.
  PassOptions SwapOptions(PassOptions options) {
    return std::exchange(options_, std::move(options));
  }
  const Bounds& bounds() const { return bounds_; }
  Bounds& bounds() { return bounds_; }
  // By this pass, or by an earlier one.
  bool is_for_an_accelerator() const {
    return outcome().is_for_an_accelerator || trials_.is_for_an_accelerator;
  }
  bool TakesPixels(const std::string& input) const {
    return trials_.images.contains(trials_.renamed.contains(input) ? trials_.renamed.at(input)
                                                                   : input);
  }
  bool has_samples() const { return !trials_.samples.empty(); }
  double share_of_limits() const { return trials_.share_of_limits; }
  // What to run the model on, for a pass that does.
  const TrialSettings& UseTrials() {
    NoteRanTheModel();
    return trials_;
  }

 private:
  PassOptions options_;
  const TrialSettings& trials_;
  Bounds bounds_;
};

// Feeds validation, GetCapabilities, the CLI's help and the docs.
struct PassDescriptor {
  std::string_view name;
  std::string_view summary;
  std::string details;
  std::vector<OptionDescriptor> options;
  bool reads_weights = false;
  // Its result is one file in a dialect that is not standard ONNX. So it comes last in a chain, and
  // after the full check.
  bool leaves_onnx = false;
  // At the start of a chain, it sees the input as it came, before that is repaired.
  bool judges_input = false;
  bool needs_samples = false;
  // It runs the model if there are samples, and does without them too.
  bool takes_samples = false;
  // Before it runs the model, it refuses a budget that it or the job's verification would not fit.
  bool plans_the_job = false;
  // With it in a chain, samples may have another form than the job's input takes.
  bool reforms_inputs = false;
  // It can round arithmetic or quantize, so its result is verified by default.
  bool is_lossy = false;
  // It treats all operators alike, so it is right at an opset that is not known too.
  bool ignores_operators = false;
  // After an error the model is dropped, so it may be left half-edited.
  std::function<absl::Status(Model&, PassContext&)> run;
  // A pass that is a set of rules has this in place of `run`, and is a part of simplify.
  void (*add_rules)(Rewriter&) = nullptr;
};

}  // namespace onnxmill
