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

// The node that makes a value, behind those that only move it or add a bias.
const Node* MakerOf(const Value* value) {
  const Node* node = value != nullptr ? value->producer() : nullptr;
  while (node != nullptr &&
         (MovesValues(*node) || Has(*node, kMarksQuantization) || node->is("Add"))) {
    const auto computed = std::ranges::find_if(
        node->inputs(), [](const Value* it) { return it != nullptr && !it->stored(); });
    node = computed != node->inputs().end() ? (*computed)->producer() : nullptr;
  }
  return node;
}

}  // namespace

ScoreKind ScoreKindOf(const Value& output) {
  if (Mentions(output.name(), {"logit"})) return ScoreKind::kLogits;
  if (Mentions(output.name(), {"embed", "hidden", "feature"})) return ScoreKind::kFeatures;
  if (Mentions(output.name(), {"state", "box"})) return ScoreKind::kNone;
  const Node* node = MakerOf(&output);
  if (node != nullptr && node->is("Sigmoid")) {
    const Node* layer = MakerOf(node->optional_input(0));
    const bool is_map = layer != nullptr && (layer->is("Conv") || layer->is("ConvTranspose"));
    if (is_map) return ScoreKind::kFeatures;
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
      if (!MatchesPattern(pattern, output.name) && !MatchesPattern(pattern, output.original)) {
        continue;
      }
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

Tallies TalliesFor(const Pairing& pairing, const Criteria& criteria) {
  const ScoreKind least = criteria.names_a_score_limit() ? ScoreKind::kAsked : ScoreKind::kFeatures;
  Tallies tallies;
  for (const PairedOutput& output : pairing.outputs) {
    tallies.emplace_back(output.decides ? std::max(output.kind, least) : ScoreKind::kNone);
  }
  return tallies;
}

absl::Status SettleWhichAreScores(const Pairing& pairing, const Criteria& criteria,
                                  std::initializer_list<Tallies*> runs) {
  const Tallies& first = **runs.begin();
  if (!criteria.names_a_score_limit() || first.empty()) return absl::OkStatus();
  bool could_be = false;
  bool looks_like = false;
  for (size_t i = 0; i < first.size(); ++i) {
    if (!pairing.outputs[i].decides) continue;
    const v1::OutputComparison figures = first[i].Figures();
    could_be |= figures.has_agreement() || figures.verdict() == v1::VERDICT_DIFFERS ||
                figures.new_non_finite() > 0;
    looks_like |=
        figures.has_agreement() && (first[i].kind() > ScoreKind::kAsked || !figures.has_kl());
  }
  for (Tallies* run : runs) {
    for (OutputTally& tally : *run) {
      if (looks_like && tally.kind() == ScoreKind::kAsked) tally.DropScores();
    }
  }
  if (could_be) return absl::OkStatus();
  return Error(Reason::kBadUsage,
               "an agreement or a KL divergence is for scores of two or more classes, and no "
               "deciding output has any.\nLimit the cosine similarity instead.");
}

}  // namespace onnxmill
