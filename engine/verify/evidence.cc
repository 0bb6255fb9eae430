#include "engine/verify/evidence.h"

#include <algorithm>

#include "base/text.h"

namespace onnxmill {
namespace {

constexpr int kMaxOverflows = 100;
// Past this, other rounding alone changes an output so much that only a gross error could show.
constexpr double kChaotic = 0.05;

void MarkUnverified(v1::OutputComparison& output, std::string_view reason) {
  output.set_verdict(v1::VERDICT_NOT_VERIFIED);
  output.set_reason(reason);
}

v1::OutputComparison WobbleOf(const Evidence& evidence, size_t output) {
  return evidence.wobble.empty() ? v1::OutputComparison() : evidence.wobble[output].Figures();
}

// The emulation and the optimizer round in ways of their own, which no lossless chain can help.
v1::OutputComparison JudgeFurtherRun(const Evidence& evidence, const OutputTally& tally,
                                     size_t output) {
  Criteria criteria = evidence.circumstances.criteria;
  v1::OutputComparison strict = Judge(tally, criteria, WobbleOf(evidence, output));
  if (strict.verdict() == v1::VERDICT_PASSED || criteria.rounding != Rounding::kNone) return strict;
  criteria.given.Clear();
  criteria.rounding = evidence.own_rounding;
  if (criteria.rounding == Rounding::kNone) {
    criteria.given.set_max_rms_error(std::max(1e-3, 4 * WobbleOf(evidence, output).rms_error()));
  }
  return Judge(tally, criteria, WobbleOf(evidence, output));
}

v1::OutputComparison JudgeOutput(const Evidence& evidence, const Tallies& run, size_t i,
                                 bool has_any_values) {
  const PairedOutput& output = evidence.pairing.outputs[i];
  const v1::OutputComparison wobble = WobbleOf(evidence, i);
  v1::OutputComparison result = &run == &evidence.plain
                                    ? Judge(run[i], evidence.circumstances.criteria, wobble)
                                    : JudgeFurtherRun(evidence, run[i], i);
  // One empty output is an answer, such as "no object found". All of them are none.
  const bool is_vacuous =
      !result.has_cosine() && !result.has_mismatch() && (run[i].has_values() || !has_any_values);
  const v1::OutputComparison again =
      evidence.repeated.empty() ? v1::OutputComparison() : evidence.repeated[i].Figures();
  if (output.original.empty()) {
    MarkUnverified(result, "is only in the second model");
  } else if (again.verdict() == v1::VERDICT_DIFFERS ||
             again.max_abs_error() + again.mismatch() > 0) {
    result.Clear();
    MarkUnverified(result, "is random: the original gives another each time it is run");
  } else if (is_vacuous && result.verdict() == v1::VERDICT_PASSED) {
    MarkUnverified(result, "has no finite value on these inputs. Give real ones with `samples`");
  } else if (wobble.verdict() == v1::VERDICT_DIFFERS &&
             run[i].Figures().verdict() == v1::VERDICT_DIFFERS) {
    MarkUnverified(result, "has a shape that the least rounding changes, in the original too");
  }
  result.set_name(Shorten(Printable(output.name), 200));
  result.set_decides(output.decides);
  result.set_worst_sample(Shorten(Printable(evidence.samples->name(run[i].worst_sample())), 300));
  return result;
}

void AddOverflows(const Evidence& evidence, v1::Verification& verification) {
  for (const bool is_past_masks : {true, false}) {
    for (size_t i = 0;
         i < evidence.overflows.size() && verification.overflows_size() < kMaxOverflows; ++i) {
      if (evidence.overflows[i].peak == 0 ||
          evidence.overflows[i].went_past_masks != is_past_masks) {
        continue;
      }
      v1::Overflow& overflow = *verification.add_overflows();
      overflow.set_node(evidence.halves[i].description);
      overflow.set_peak(evidence.overflows[i].peak);
    }
  }
}

}  // namespace

v1::Verification Weigh(const Evidence& evidence) {
  v1::Verification verification = evidence.facts;
  for (const std::string& name : evidence.lost_outputs) {
    v1::OutputComparison& entry = *verification.add_outputs();
    entry.set_name(Shorten(Printable(name), 200));
    entry.set_decides(true);
    MarkUnverified(entry, "is only in the first model");
  }

  for (const auto& [run, results] :
       {std::pair(&evidence.plain, verification.mutable_outputs()),
        std::pair(&evidence.emulated, verification.mutable_emulated_outputs()),
        std::pair(&evidence.optimized, verification.mutable_optimized_outputs())}) {
    const bool has_any_values = std::ranges::any_of(*run, &OutputTally::has_values);
    for (size_t i = 0; i < run->size(); ++i) {
      *results->Add() = JudgeOutput(evidence, *run, i, has_any_values);
    }
  }
  for (size_t i = 0; i < evidence.wobble.size(); ++i) {
    if (!evidence.pairing.outputs[i].decides || WobbleOf(evidence, i).rms_error() < kChaotic) {
      continue;
    }
    verification.add_warnings(
        absl::StrCat("the least rounding changes the original's output ",
                     Quote(evidence.pairing.outputs[i].name), " by ",
                     static_cast<int>(100 * WobbleOf(evidence, i).rms_error()),
                     "%, so only a gross error could have shown in it."));
    break;
  }
  AddOverflows(evidence, verification);
  Circumstances circumstances = evidence.circumstances;
  circumstances.overflowed_past_masks =
      std::ranges::any_of(evidence.overflows, &Overflow::went_past_masks);
  Conclude(circumstances, verification);
  return verification;
}

}  // namespace onnxmill
