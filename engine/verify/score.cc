#include "engine/verify/score.h"

#include <algorithm>

#include "base/text.h"
#include "engine/verify/conclusion.h"

namespace onnxmill {
namespace {

constexpr int kMaxOverflows = 100;
// Past this, other rounding alone changes an output so much that only a gross error could show.
constexpr double kChaotic = 0.05;

void MarkUnverified(v1::OutputComparison& output, std::string_view reason) {
  output.set_verdict(v1::VERDICT_NOT_VERIFIED);
  output.set_reason(reason);
  output.clear_exceeded_limit();
}

const v1::OutputComparison& FiguresOf(const OwnFigures& run, const PairedOutput& output) {
  const auto found = run.find(output.original);
  return found != run.end() ? found->second : v1::OutputComparison::default_instance();
}

// The emulation and the optimizer round in ways of their own, which no lossless chain can help.
Criteria AllowingForTheRun(Criteria lossless, Rounding own, const v1::OutputComparison& wobble) {
  lossless.given.Clear();
  lossless.rounding = own;
  if (own == Rounding::kNone) {
    lossless.given.set_max_rms_error(std::max(1e-3, 4 * wobble.rms_error()));
  }
  return lossless;
}

// The errors of a rounded cache matter as far as they show in the second step. Without one, its own
// error has to be well short of gross.
Criteria ForACache(const Criteria& asked, bool has_second_step) {
  if (asked.rounding == Rounding::kNone && !asked.names_a_measure()) return asked;
  Criteria criteria = {.rounding = std::max(asked.rounding, Rounding::kInt8),
                       .inputs_are_made_up = true};
  if (!has_second_step && !asked.inputs_are_made_up) criteria.given.set_max_rms_error(0.6);
  return criteria;
}

// Whether chance may account for the difference. A little noise leaves a lossy chain's limits
// meaningful, and no noise explains a NaN, or an error far larger than its own.
bool IsLostInChance(const v1::OutputComparison& result, const v1::OutputComparison& again,
                    const Criteria& criteria) {
  if (again.verdict() == v1::VERDICT_DIFFERS) {
    return result.new_non_finite() == 0 || again.new_non_finite() > 0;
  }
  if (again.max_abs_error() + again.mismatch() == 0) return false;
  if (result.new_non_finite() > 0) return again.new_non_finite() > 0;
  const double spread = again.rms_error() + again.mismatch();
  if (criteria.rounding != Rounding::kNone && spread < kChaotic) return false;
  return result.verdict() == v1::VERDICT_PASSED || !result.has_cosine() ||
         result.rms_error() < std::max(5 * spread, kChaotic);
}

v1::OutputComparison JudgeOutput(const Score& score, const Criteria& asked, const RunScore& run,
                                 size_t index, bool has_any_values) {
  const PairedOutput& output = score.pairing.outputs[index];
  Criteria criteria =
      output.is_only_carried ? ForACache(asked, !score.second_step.outputs.empty()) : asked;
  if (&run == &score.second_step) criteria.leeway = 2;
  const OutputTally& tally = run.outputs[index];
  const v1::OutputComparison& wobble = FiguresOf(score.wobble, output);
  const v1::OutputComparison& again = FiguresOf(score.repeated, output);
  v1::OutputComparison result = HoldToLimits(tally, criteria, wobble);
  if (result.verdict() != v1::VERDICT_PASSED && &run != &score.plain &&
      criteria.rounding == Rounding::kNone) {
    result = HoldToLimits(tally, AllowingForTheRun(criteria, score.own_rounding, wobble), wobble);
  }
  // One empty output is an answer, such as "no object found". All of them are none.
  const bool is_vacuous =
      !result.has_cosine() && !result.has_mismatch() && (tally.has_values() || !has_any_values);
  if (output.original.empty()) {
    MarkUnverified(result, "is only in the second model");
  } else if (IsLostInChance(result, again, criteria)) {
    result.Clear();
    MarkUnverified(result, "is random: the original gives another each time it is run");
  } else if (is_vacuous && result.verdict() == v1::VERDICT_PASSED) {
    MarkUnverified(result, "has no finite value on these inputs. Give real ones with `samples`");
  } else if (wobble.verdict() == v1::VERDICT_DIFFERS &&
             tally.Figures().verdict() == v1::VERDICT_DIFFERS) {
    MarkUnverified(result, "has a shape that the least rounding changes, in the original too");
  }
  result.set_name(Shorten(Printable(output.name), 200));
  result.set_role(tally.kind() == ScoreKind::kProbabilities ? v1::ROLE_PROBABILITIES : output.role);
  result.set_fed_to(Shorten(Printable(output.fed_to), 200));
  result.set_decides(output.decides || output.is_only_carried);
  result.set_worst_sample(Shorten(Printable(score.sample_names[tally.worst_sample()]), 300));
  return result;
}

void WarnOfChaos(const Score& score, v1::Verification& verification) {
  for (const PairedOutput& output : score.pairing.outputs) {
    const double error = FiguresOf(score.wobble, output).rms_error();
    if (!output.decides || error < kChaotic) continue;
    return verification.add_warnings(absl::StrCat(
        "the least rounding changes the original's output ", Quote(output.name), " by ",
        static_cast<int>(100 * error), "%, so only a gross error could have shown in it."));
  }
}

void AddOverflows(const Score& score, v1::Verification& verification) {
  for (const bool is_past_masks : {true, false}) {
    for (size_t i = 0; i < score.overflows.size() && verification.overflows_size() < kMaxOverflows;
         ++i) {
      if (score.overflows[i].peak == 0 || score.overflows[i].went_past_masks != is_past_masks) {
        continue;
      }
      v1::Overflow& overflow = *verification.add_overflows();
      overflow.set_node(score.halves[i].description);
      overflow.set_peak(score.overflows[i].peak);
    }
  }
}

}  // namespace

v1::Verification Judge(const Score& score, const Criteria& criteria) {
  v1::Verification verification = score.facts;
  for (const std::string& name : score.pairing.lost_outputs) {
    v1::OutputComparison& entry = *verification.add_outputs();
    entry.set_name(Shorten(Printable(name), 200));
    entry.set_decides(true);
    MarkUnverified(entry, "is only in the first model");
  }
  for (const auto& [run, results] :
       {std::pair(&score.plain, verification.mutable_outputs()),
        std::pair(&score.emulated, verification.mutable_emulated_outputs()),
        std::pair(&score.optimized, verification.mutable_optimized_outputs()),
        std::pair(&score.second_step, verification.mutable_second_step_outputs())}) {
    const bool has_any_values = std::ranges::any_of(run->outputs, &OutputTally::has_values);
    for (size_t i = 0; i < run->outputs.size(); ++i) {
      *results->Add() = JudgeOutput(score, criteria, *run, i, has_any_values);
    }
  }
  WarnOfChaos(score, verification);
  AddOverflows(score, verification);
  Conclude(score, criteria, verification);
  return verification;
}

double Harm(const Score& score) {
  const Tallies& run = score.truest_run();
  double harm = run.empty() ? 1 : 0;
  for (size_t i = 0; i < run.size(); ++i) {
    if (!score.pairing.outputs[i].decides) continue;
    const v1::OutputComparison figures = run[i].Figures();
    if (figures.verdict() == v1::VERDICT_DIFFERS || figures.new_non_finite() > 0) {
      harm += 1;
    } else if (run[i].kind() >= ScoreKind::kLogits && figures.has_kl()) {
      harm += figures.kl();
    } else if (run[i].Has(v1::ROLE_BOXES) && run[i].lost().count > 0) {
      harm += run[i].lost().squared_gaps / run[i].lost().whole;
    } else {
      harm += (figures.rms_error() * figures.rms_error() / 2) + figures.mismatch();
      for (const v1::TaskFigure& it : figures.task_figures()) {
        harm += it.measure() == v1::MEASURE_LOST_ROWS ? it.value() : 0;
      }
    }
  }
  return harm;
}

}  // namespace onnxmill
