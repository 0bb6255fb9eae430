// What an edit of a model may use, and where it says what it did.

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

#include "base/parallel.h"
#include "base/text.h"
#include "engine/analysis/constant_reader.h"
#include "engine/ir/node.h"
#include "engine/rewrite/operator_filter.h"
#include "engine/runtime/settings.h"
#include "engine/tensor/loss.h"
#include "engine/tensor/spill.h"

namespace onnxmill {

namespace v1 {
class Optimization;
}

// The coarsest form that a pass put numbers into, from fine to coarse.
enum class Rounding : uint8_t { kNone, kFloat16Weights, kFloat16, kInt8, kBfloat16, kInt4 };

// A node that a pass left in a higher precision.
struct KeptNode {
  std::string node;
  std::string why;
};

// How often a rule's nodes were there, and the rule did not fire for one reason.
struct NearMiss {
  int64_t count = 0;
  std::string first_node;
};
// By the rule's counter and the reason.
using NearMisses = std::map<std::pair<std::string, std::string>, NearMiss>;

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
  NearMisses near_misses;
  // The old and the new name of each input and output that got another. All apply at once.
  std::vector<std::pair<std::string, std::string>> renames;
  bool ran_the_model = false;
  bool has_new_inputs =
      false;  // Values from inside the model, for which the old samples do not serve.
  // The result is meant for an accelerator, so the limits of this processor's kernels do not count.
  bool is_for_an_accelerator = false;
  // By the names that the values had before the pass.
  InterfaceChanges interface;
  // What later passes are not to bring back.
  std::optional<OperatorFilter> filter;
  // What a search within limits has found, if there was one.
  std::shared_ptr<v1::Optimization> optimization;
  // The nodes that it kept in their type, as the option keep_node names them.
  std::vector<std::string> kept_for_the_limit;
};

class EditContext {
 public:
  EditContext(const Execution& execution, Spill& spill) : execution_(execution), spill_(spill) {}

  const Execution& execution() const { return execution_; }
  Spill& spill() const { return spill_; }
  // Whoever made the context has to look at the reader's status in the end.
  ConstantReader& reader() { return reader_; }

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
  void WarnOfOverridable(int64_t count, std::string_view noun) {
    if (count == 0) return;
    Warn(
        absl::StrCat("left ", Plural(count, noun),
                     " alone that a caller may override, being listed as inputs too. To treat such "
                     "as constants, put remove_initializer_from_input first."));
  }
  void NoteProvedValid() { outcome_.proved_valid = true; }
  void NoteRounding(Rounding rounding) {
    outcome_.rounding = std::max(outcome_.rounding, rounding);
  }
  void NoteLoss(std::shared_ptr<LossMeter> meter) { outcome_.losses.push_back(std::move(meter)); }
  void NoteKept(KeptNode node) { outcome_.kept.push_back(std::move(node)); }
  void NoteNearMiss(std::string_view counter, std::string_view reason, const Node& node) {
    NearMiss& miss = outcome_.near_misses[{std::string(counter), std::string(reason)}];
    if (++miss.count == 1) miss.first_node = node.Describe();
  }
  NearMisses& near_misses() { return outcome_.near_misses; }
  void NoteRename(std::string from, std::string to) {
    outcome_.renames.emplace_back(std::move(from), std::move(to));
  }
  InterfaceChanges& interface() { return outcome_.interface; }
  void NoteFilter(OperatorFilter filter) { outcome_.filter = std::move(filter); }
  void NoteKeptForTheLimit(std::string name) {
    outcome_.kept_for_the_limit.push_back(std::move(name));
  }
  // For the pass to fill in.
  v1::Optimization& optimization();
  void NoteNewInputs() { outcome_.has_new_inputs = true; }
  void NoteRanTheModel() { outcome_.ran_the_model = true; }
  void NoteForAnAccelerator() { outcome_.is_for_an_accelerator = true; }

  const PassOutcome& outcome() const { return outcome_; }

 private:
  const Execution& execution_;
  Spill& spill_;
  ConstantReader reader_;
  PassOutcome outcome_;
};

}  // namespace onnxmill
