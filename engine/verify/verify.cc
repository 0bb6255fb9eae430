#include "engine/verify/verify.h"

#include <algorithm>
#include <list>
#include <utility>

#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "engine/runtime/library.h"
#include "engine/verify/own_text.h"
#include "engine/verify/referee.h"

namespace onnxmill {
namespace {

constexpr size_t kMostInputRoles = 1000;

// Converted models that need the same of the original, and so share its runs.
struct Group {
  // The shapes of the original's inputs, and the names of its outputs.
  std::vector<std::string> demands;
  Referee referee;
  std::vector<Candidate> candidates;
  std::vector<size_t> places;  // Of each in the caller's list.
};

std::vector<std::string> DemandsOn(const Model& original, const Pairing& pairing) {
  std::vector<std::string> demands;
  demands.reserve(pairing.original_inputs.size() + original.graph().outputs().size());
  for (const ModelInput& input : pairing.original_inputs) {
    demands.push_back(input.shape ? input.shape->SerializeAsString() : "any shape");
  }
  for (const Value* output : original.graph().outputs()) demands.push_back(output->name());
  return demands;
}

std::vector<std::string> OutputsLostBy(const Model& converted, const Model& original) {
  absl::flat_hash_set<std::string_view> names;
  for (const Value* output : converted.graph().outputs()) names.insert(output->name());
  std::vector<std::string> lost;
  for (const Value* output : original.graph().outputs()) {
    if (!names.contains(output->name())) lost.push_back(output->name());
  }
  return lost;
}

void DescribeInputs(const Pairing& pairing, v1::Verification& facts) {
  if (pairing.rows > 1) facts.set_samples_in_a_batch(pairing.rows);
  for (const ModelInput& input : pairing.original_inputs) {
    if (input.role == v1::ROLE_UNSPECIFIED || facts.input_roles().size() == kMostInputRoles) {
      continue;
    }
    (*facts.mutable_input_roles())[Shorten(Printable(input.name), 200)] = input.role;
  }
}

// Without samples, the accuracy of a language model is judged on its own text.
absl::StatusOr<std::optional<Samples>> TextFor(Group& group, const TrialSettings& trials,
                                               Spill& spill) {
  const Pairing& pairing = group.candidates.front().blank.pairing;
  const auto is_lossy = [](const Candidate& it) { return it.criteria.rounding != Rounding::kNone; };
  if (!trials.samples.empty() || !trials.dims.empty() || pairing.rows > 1 ||
      std::ranges::none_of(group.candidates, is_lossy)) {
    return std::nullopt;
  }
  ABSL_ASSIGN_OR_RETURN(const std::optional<OwnText> own,
                        OwnText::Of(group.referee.original(), pairing.original_inputs,
                                    TextUse::kToVerify, trials, spill));
  ABSL_ASSIGN_OR_RETURN(std::optional<Samples> text, own ? own->Write() : std::nullopt);
  for (Candidate& it : group.candidates) {
    it.criteria.inputs_are_made_up = !text;
    it.criteria.origin.is_a_language_model = text.has_value();
  }
  return text;
}

absl::StatusOr<std::vector<Score>> ScoresOf(Group& group, Occasion occasion,
                                            const TrialSettings& trials, Spill& spill) {
  if (occasion == Occasion::kByDefault && !trials.samples.empty()) group.referee.BlameSamples();
  size_t runs = 1;
  for (const Candidate& it : group.candidates) runs += it.emulated ? 3 : 2;
  const auto use = [&](const Samples& samples) {
    trials.meter->Expect((samples.size() * runs) + 1);
    return group.referee.UseSamples(samples, group.candidates);
  };
  ABSL_ASSIGN_OR_RETURN(const std::optional<Samples> text, TextFor(group, trials, spill));
  const absl::Status status =
      text
          ? use(*text)
          : RunOnSamples(group.candidates.front().blank.pairing.original_inputs, trials, spill, use)
                .status();
  if (HasReason(status, Reason::kCannotConvert)) {
    return std::vector(group.candidates.size(),
                       Score{.original_failure = std::string(status.message())});
  }
  ABSL_RETURN_IF_ERROR(status);
  ABSL_ASSIGN_OR_RETURN(
      std::vector<Score> scores,
      group.referee.Run(group.candidates, {.plain = true,
                                           .emulated = true,
                                           .optimized = true,
                                           .timed = occasion == Occasion::kAsked}));
  for (size_t i = 0; i < scores.size(); ++i) {
    ABSL_RETURN_IF_ERROR(group.referee.RunSecondStep(group.candidates[i], scores[i]));
  }
  // One or two values may be near 0, or at a threshold, by chance.
  constexpr uint64_t kFewValues = 64;
  constexpr size_t kMoreDraws = 16;
  const bool may_be_chance = trials.samples.empty() && !text && trials.least_draws == 1 &&
                             group.referee.output_values() < kFewValues;
  for (size_t i = 0; may_be_chance && i < scores.size(); ++i) {
    const Criteria& criteria = group.candidates[i].criteria;
    if (criteria.rounding == Rounding::kNone ||
        Judge(scores[i], criteria).verdict() != v1::VERDICT_DIFFERS) {
      continue;
    }
    TrialSettings more = trials;
    more.least_draws = kMoreDraws;
    return ScoresOf(group, occasion, more, spill);
  }
  return scores;
}

}  // namespace

absl::StatusOr<std::vector<v1::Verification>> Verify(const Model& original,
                                                     std::vector<ConvertedModel> converted,
                                                     const v1::Verify& request, Occasion occasion,
                                                     const TrialSettings& trials, Spill& spill) {
  std::vector<v1::Verification> results(converted.size());
  std::list<Group> groups;
  for (size_t place = 0; place < converted.size(); ++place) {
    Model& model = converted[place].model;
    const Lineage& lineage = converted[place].lineage;
    Criteria criteria = {lineage.limits, lineage.rounding, trials.samples.empty(), lineage.origin};
    criteria.given.MergeFrom(request.tolerance());
    const Model& before = lineage.stand_in != nullptr ? *lineage.stand_in : original;
    Model cut = before.Clone();
    // A lossless result is held to its own outputs, which is stricter than any follower.
    TrialSettings to_pair = trials;
    if (lineage.rounding == Rounding::kNone) to_pair.recording = nullptr;
    absl::StatusOr<Pairing> pairing = Pair(cut, model, to_pair, lineage.renamed, lineage.changes);
    if (HasReason(pairing.status(), Reason::kCannotConvert)) {
      results[place] =
          Judge({.original_failure = std::string(pairing.status().message())}, criteria);
      continue;
    }
    ABSL_RETURN_IF_ERROR(pairing.status());
    if (!lineage.origin.is_chain && trials.outputs.empty()) {
      pairing->lost_outputs = OutputsLostBy(model, original);
    }
    std::vector<std::string> demands = DemandsOn(cut, *pairing);
    const auto fitting = std::ranges::find_if(groups, [&](const Group& it) {
      return it.demands == demands &&
             converted[it.places.front()].lineage.stand_in == lineage.stand_in &&
             it.candidates.front().blank.pairing.changes == lineage.changes;
    });
    Group& group =
        fitting != groups.end()
            ? *fitting
            : groups.emplace_back(std::move(demands), Referee(std::move(cut), trials, spill));
    ABSL_ASSIGN_OR_RETURN(Candidate candidate,
                          group.referee.Prepare(std::move(model), *std::move(pairing), criteria));
    DescribeInputs(candidate.blank.pairing, candidate.blank.facts);
    group.candidates.push_back(std::move(candidate));
    group.places.push_back(place);
  }

  for (; !groups.empty(); groups.pop_front()) {
    Group& group = groups.front();
    ABSL_ASSIGN_OR_RETURN(std::vector<Score> scores, ScoresOf(group, occasion, trials, spill));
    for (size_t i = 0; i < scores.size(); ++i) {
      const Candidate& candidate = group.candidates[i];
      const auto differs = [&] {
        return Judge(scores[i], candidate.criteria).verdict() == v1::VERDICT_DIFFERS;
      };
      if (candidate.criteria.rounding == Rounding::kNone && differs()) {
        ABSL_RETURN_IF_ERROR(group.referee.MeasureWobble(scores[i]));
      }
      if (request.explain() || (occasion != Occasion::kToConfirm && differs())) {
        ABSL_RETURN_IF_ERROR(group.referee.FindLayers(
            candidate, converted[group.places[i]].lineage.renamed, scores[i]));
      }
      results[group.places[i]] = Judge(scores[i], candidate.criteria);
    }
  }
  for (size_t place = 0; v1::Verification& result : results) {
    result.set_runtime_version(RuntimeVersion());
    result.set_is_on_calibration_samples(converted[place++].lineage.is_calibrated &&
                                         !trials.samples.empty());
    AddCaveat(request, result);
  }
  return results;
}

void AddCaveat(const v1::Verify& request, v1::Verification& verification) {
  if (verification.verdict() == v1::VERDICT_NOT_VERIFIED && request.allow_unverified()) {
    verification.set_caveat("not verified: " +
                            absl::StrReplaceAll(verification.reason(), {{"\n", " "}}));
  } else if (verification.verdict() == v1::VERDICT_PASSED &&
             verification.standard() == v1::STANDARD_GROSS_ERRORS) {
    verification.set_caveat(
        "accuracy was not judged: made-up inputs show only gross harm. Give real ones with "
        "`samples`.");
  }
  if (!verification.caveat().empty()) verification.add_warnings(verification.caveat());
}

}  // namespace onnxmill
