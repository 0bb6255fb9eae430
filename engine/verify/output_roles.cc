#include "engine/verify/output_roles.h"

#include <algorithm>
#include <vector>

#include "base/text.h"
#include "engine/operators/traits.h"

namespace onnxmill {
namespace {

bool IsCache(std::string_view output, std::span<const ModelInput> inputs) {
  if (Mentions(output, {"present", "past_key", "past_value", "cache"})) {
    return !Mentions(output, {"representation"});
  }
  const auto is_state = [](std::string_view name) {
    return Mentions(name, {"state"}) && !Mentions(name, {"hidden_state"});
  };
  return is_state(output) && std::ranges::any_of(inputs, is_state, &ModelInput::name);
}

}  // namespace

ScoreKind ScoreKindOf(const Value& output) {
  if (Mentions(output.name(), {"logit"})) return ScoreKind::kLogits;
  if (Mentions(output.name(), {"embed", "hidden", "feature", "state", "box"}))
    return ScoreKind::kNone;
  const Node* node = output.producer();
  // Back through what only moves the scores, or adds a bias.
  while (node != nullptr &&
         (MovesValues(*node) || Has(*node, kMarksQuantization) || node->is("Add"))) {
    const auto computed = std::ranges::find_if(
        node->inputs(), [](const Value* it) { return it != nullptr && !it->stored(); });
    node = computed != node->inputs().end() ? (*computed)->producer() : nullptr;
  }
  if (node != nullptr && node->is("LogSoftmax")) return ScoreKind::kLogits;
  const bool is_dense = node != nullptr && (TraitsOf(*node).weight == WeightUse::kMatrix ||
                                            Has(*node, kRestoresWeight));
  return is_dense || Mentions(output.name(), {"score"}) ? ScoreKind::kLikelyLogits
                                                        : ScoreKind::kNone;
}

absl::Status ChooseDecidingOutputs(std::span<const std::string> patterns, Pairing& pairing) {
  std::vector<std::string> names;
  for (PairedOutput& output : pairing.outputs) {
    output.decides = patterns.empty() && !IsCache(output.name, pairing.original_inputs);
    names.push_back(output.name);
  }
  for (const std::string& pattern : patterns) {
    bool matched = false;
    for (PairedOutput& output : pairing.outputs) {
      if (!MatchesPattern(pattern, output.name) && !MatchesPattern(pattern, output.original))
        continue;
      matched = output.decides = true;
    }
    if (matched) continue;
    return Error(Reason::kBadUsage, "`outputs` ", Quote(pattern),
                 " matches no output.\nThe model has ", QuoteList(names), ".");
  }
  if (std::ranges::none_of(pairing.outputs, &PairedOutput::decides)) {
    for (PairedOutput& output : pairing.outputs) output.decides = true;
  }
  return absl::OkStatus();
}

}  // namespace onnxmill
