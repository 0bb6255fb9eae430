#include "engine/verify/score_limits.h"

#include <algorithm>
#include <array>

namespace onnxmill {
namespace {

ScoreKind KindOf(v1::Role role) {
  if (role == v1::ROLE_LOGITS) return ScoreKind::kLogits;
  if (role == v1::ROLE_SCORES) return ScoreKind::kLikelyLogits;
  return role == v1::ROLE_FEATURES ? ScoreKind::kFeatures : ScoreKind::kNone;
}

}  // namespace

Tallies TalliesFor(const Pairing& pairing, const Criteria& criteria) {
  const ScoreKind least = criteria.names_a_score_limit() ? ScoreKind::kAsked : ScoreKind::kFeatures;
  absl::flat_hash_set<std::string_view> scores_of_boxes;
  for (const PairedOutput& output : pairing.outputs) {
    if (!output.scored_by.empty()) scores_of_boxes.insert(output.scored_by);
  }
  Tallies tallies;
  for (const PairedOutput& output : pairing.outputs) {
    std::optional<Purpose> purpose;
    if (output.decides && criteria.rounding != Rounding::kNone) {
      purpose = {output.role, output.holds_confidences, scores_of_boxes.contains(output.original),
                 !criteria.inputs_are_made_up};
    }
    tallies.emplace_back(output.decides ? std::max(KindOf(output.role), least) : ScoreKind::kNone,
                         purpose);
  }
  return tallies;
}

Tallies TalliesLike(const Tallies& settled) {
  Tallies tallies;
  for (const OutputTally& tally : settled) tallies.emplace_back(tally.kind(), tally.purpose());
  return tallies;
}

absl::Status SettleWhichAreScores(const Criteria& criteria, Score& score) {
  const std::array runs = {&score.plain.outputs, &score.emulated.outputs, &score.optimized.outputs};
  const auto* made = std::ranges::find_if_not(runs, [](const Tallies* it) { return it->empty(); });
  if (!criteria.names_a_score_limit() || made == runs.end()) return absl::OkStatus();
  const bool labels_will_do =
      !criteria.given.has_max_kl() && !criteria.given.has_min_confident_agreement();
  bool could_be = false;
  bool looks_like = false;
  for (size_t i = 0; const OutputTally& tally : **made) {
    if (!score.pairing.outputs[i++].decides) continue;
    const v1::OutputComparison figures = tally.Figures();
    // Labels have an agreement too, but no KL divergence and no confidence.
    const bool has_figures = figures.has_kl() || (figures.has_agreement() && labels_will_do);
    could_be |=
        has_figures || figures.verdict() == v1::VERDICT_DIFFERS || figures.new_non_finite() > 0;
    looks_like |= has_figures && (tally.kind() > ScoreKind::kAsked || !figures.has_kl());
  }
  for (Tallies* run : runs) {
    for (OutputTally& tally : *run) {
      if (looks_like && tally.kind() == ScoreKind::kAsked) tally.DropScores();
    }
  }
  if (could_be) return absl::OkStatus();
  return Error(Reason::kBadUsage,
               "an agreement or a KL divergence is for scores of two or more classes, and no "
               "deciding output has any.\nLimit the cosine similarity of floats, or the mismatch "
               "of labels.");
}

}  // namespace onnxmill
