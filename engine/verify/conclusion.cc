#include "engine/verify/conclusion.h"

#include <algorithm>
#include <tuple>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"

namespace onnxmill {
namespace {

using Comparisons = google::protobuf::RepeatedPtrField<v1::OutputComparison>;

// An error's message is short, and a name that is cut cannot be pasted.
constexpr size_t kRoomForNames = 350;

const v1::OutputComparison* FirstDeciding(const Comparisons& outputs, v1::Verdict verdict) {
  const auto found = std::ranges::find_if(
      outputs, [&](const auto& it) { return it.decides() && it.verdict() == verdict; });
  return found == outputs.end() ? nullptr : &*found;
}

std::string Sentence(const v1::OutputComparison& output) {
  return absl::StrCat("the output ", Quote(output.name()), " ", output.reason(), ".");
}

std::string Whereabouts(const v1::OutputComparison& output, const v1::Verification& verification) {
  std::string text;
  if (verification.samples() > 1) {
    text = absl::StrCat(" The worst sample is ", Quote(output.worst_sample()), ".");
  }
  std::vector<std::string> names;
  for (size_t room = 0; const v1::LayerError& layer : verification.layers()) {
    if (!layer.suspect()) continue;
    room += layer.node().size() + 4;
    if (room > kRoomForNames) break;
    names.push_back(absl::StrCat("\"", absl::StrReplaceAll(layer.node(), {{"\"", "\\\""}}), "\""));
  }
  if (!names.empty()) {
    absl::StrAppend(&text, "\nThe error first grows at ", absl::StrJoin(names, ", "), ".");
  }
  return text;
}

std::string Advice(const v1::OutputComparison& output, const Criteria& criteria) {
  const Provenance& origin = criteria.origin;
  const bool is_past_a_limit = !output.exceeded_limit().empty();
  if (criteria.rounding == Rounding::kNone) {
    if (!origin.is_chain) {
      return is_past_a_limit ? "\nNeither model has rounded weights that the other lacks, so the "
                               "limits are tight. To allow more, give that limit."
                             : "";
    }
    return criteria.given.ByteSizeLong() > 0 ? ""
                                             : "\nNo pass set out to change a result, so this may "
                                               "be a bug in onnxmill: please report it.";
  }
  const auto past = std::ranges::find_if(output.task_figures(), [](const v1::TaskFigure& it) {
    return it.has_limit() && it.value() > it.limit();
  });
  std::vector<std::string> ways;
  if (criteria.inputs_are_made_up) ways.emplace_back("judge it on real inputs with `samples`");
  if (origin.is_chain && origin.is_a_language_model && criteria.rounding == Rounding::kInt8) {
    ways.emplace_back("round only its weights, with the recipe @int8-weights or @int4-gptq");
  } else if (origin.is_chain && origin.is_a_language_model &&
             criteria.rounding == Rounding::kInt4) {
    ways.emplace_back("use the recipe @int4-gptq, which errs least in 4 bits, or @int8-weights");
  }
  if (origin.is_chain) ways.emplace_back("let `optimize` find a form that keeps the task");
  if (!origin.keeping_pass.empty()) {
    ways.push_back("leave such nodes alone with keep_node in " + origin.keeping_pass);
  }
  if (is_past_a_limit) {
    ways.emplace_back("allow more with that limit");
  } else if (past != output.task_figures().end()) {
    const char* own =
        past->measure() <= v1::MEASURE_LOST_LABEL ? "`min_agreement`" : "`max_rms_error`";
    if (past->measure() == v1::MEASURE_LOST_ROWS) own = "`max_mismatch`";
    ways.push_back(absl::StrCat("set a limit of your own with ", own));
  }
  return ways.empty() ? "" : absl::StrCat("\nYou can ", absl::StrJoin(ways, ", or "), ".");
}

std::string OverflowAdvice(const Provenance& origin) {
  return origin.is_our_float16
             ? "Leave that node alone with keep_node."
             : "Convert the float32 model with to_float16, which keeps such nodes in float32.";
}

// Null unless an overflow is to blame for it.
const v1::OutputComparison* SpoiledByOverflow(const Score& score, const Criteria& criteria,
                                              const v1::Verification& verification) {
  if (verification.overflows().empty()) return nullptr;
  const bool went_past_masks = std::ranges::any_of(score.overflows, &Overflow::went_past_masks);
  for (int i = 0; i < verification.emulated_outputs_size(); ++i) {
    const v1::OutputComparison& emulated = verification.emulated_outputs(i);
    // Masks that add up to minus infinity are to blame only for a NaN.
    if (!emulated.decides() || (!went_past_masks && emulated.new_non_finite() == 0)) {
      continue;
    }
    // Where accuracy is not judged, far less than a gross error shows that an overflow did harm.
    const Tallies& plain = score.plain.outputs;
    const double usual = plain.empty() ? 0 : plain[i].Figures().rms_error();
    const bool has_changed = criteria.inputs_are_made_up && !criteria.names_a_measure() &&
                             emulated.rms_error() > std::max(0.01, 5 * usual);
    if (emulated.verdict() == v1::VERDICT_DIFFERS || has_changed) return &emulated;
  }
  return nullptr;
}

struct Ruling {
  v1::Verdict verdict;
  std::string reason;
  const v1::OutputComparison* output = nullptr;  // The one that it is about.
};

// About the first run that could not be made, if there is one.
std::optional<Ruling> RuleOnFailures(const Score& score) {
  const bool is_excused = score.is_beyond_the_runtime;
  for (const auto& [failure, verdict, what] :
       {std::tuple(&score.plain.failure,
                   is_excused ? v1::VERDICT_NOT_VERIFIED : v1::VERDICT_DIFFERS,
                   is_excused ? "the converted model cannot be run"
                              : "the original runs, and the converted model does not"),
        std::tuple(&score.emulated.failure, v1::VERDICT_NOT_VERIFIED,
                   "its 16-bit arithmetic cannot be emulated"),
        std::tuple(&score.optimized.failure, v1::VERDICT_DIFFERS,
                   "with ONNX Runtime's default optimizations, the original runs, and the "
                   "converted model does not"),
        std::tuple(&score.second_step.failure, v1::VERDICT_DIFFERS,
                   "in a second step, on each model's own caches and states, the original runs, "
                   "and the converted model does not"),
        std::tuple(&score.original_failure, v1::VERDICT_NOT_VERIFIED,
                   "the original cannot be run")}) {
    if (*failure) return Ruling{verdict, absl::StrCat(what, ": ", Shorten(**failure, 800))};
  }
  return std::nullopt;
}

Ruling Decide(const Score& score, const Criteria& criteria, const v1::Verification& verification) {
  if (const v1::OutputComparison* spoiled = SpoiledByOverflow(score, criteria, verification)) {
    const v1::Overflow& first = verification.overflows(0);
    const std::string effect =
        spoiled->reason().empty()
            ? absl::StrFormat("the output %s is off by %.3g%%.", Quote(spoiled->name()),
                              100 * spoiled->rms_error())
            : Sentence(*spoiled);
    return {v1::VERDICT_DIFFERS,
            absl::StrFormat(
                "%s reaches %.6g, past float16's 65504. Where float16 is real, as on a GPU, %s\n%s",
                first.node(), first.peak(), effect, OverflowAdvice(criteria.origin)),
            spoiled};
  }
  for (const auto& [outputs, setting] :
       {std::pair(&verification.outputs(), ""),
        std::pair(&verification.emulated_outputs(), "where 16 bits are real, as on a GPU, "),
        std::pair(&verification.optimized_outputs(), "with ONNX Runtime's default optimizations, "),
        std::pair(&verification.second_step_outputs(),
                  "in a second step, on each model's own caches and states, ")}) {
    if (const v1::OutputComparison* output = FirstDeciding(*outputs, v1::VERDICT_DIFFERS)) {
      return {v1::VERDICT_DIFFERS,
              absl::StrCat(setting, Sentence(*output), Whereabouts(*output, verification),
                           Advice(*output, criteria)),
              output};
    }
  }
  if (std::optional<Ruling> ruling = RuleOnFailures(score)) return *std::move(ruling);
  const v1::OutputComparison* passed = nullptr;
  for (const Comparisons* outputs : {&verification.outputs(), &verification.emulated_outputs(),
                                     &verification.optimized_outputs()}) {
    if (const v1::OutputComparison* output = FirstDeciding(*outputs, v1::VERDICT_NOT_VERIFIED)) {
      return {v1::VERDICT_NOT_VERIFIED, Sentence(*output), output};
    }
    if (passed == nullptr) passed = FirstDeciding(*outputs, v1::VERDICT_PASSED);
  }
  if (passed == nullptr) return {v1::VERDICT_NOT_VERIFIED, "the model has no output."};
  return {v1::VERDICT_PASSED, "", passed};
}

void WarnOfWhatPassed(const Criteria& criteria, v1::Verification& verification) {
  for (const v1::OutputComparison& output : verification.outputs()) {
    const bool is_only_inexact =
        criteria.rounding != Rounding::kNone && output.has_cosine() && output.new_non_finite() == 0;
    if (output.verdict() != v1::VERDICT_DIFFERS || is_only_inexact) continue;
    verification.add_warnings(
        absl::StrCat(Sentence(output), " It does not decide, unless `outputs` names it."));
    break;
  }
  // Anything shorter is noise.
  constexpr double kLeastSeconds = 1e-3;
  const double before = verification.original_seconds();
  const double after = verification.converted_seconds();
  if (criteria.rounding == Rounding::kInt8 && before > 0 && verification.least_time_ratio() > 1 &&
      after > 1.1 * before && after > kLeastSeconds) {
    verification.add_warnings(
        absl::StrFormat("the int8 model is slower than the original in ONNX Runtime on this CPU: "
                        "%.3g ms against %.3g ms.",
                        1000 * after, 1000 * before));
  }
}

}  // namespace

void Conclude(const Score& score, const Criteria& criteria, v1::Verification& verification) {
  const auto [verdict, reason, output] = Decide(score, criteria, verification);
  verification.set_verdict(verdict);
  verification.set_reason(reason);
  verification.set_standard(criteria.standard());
  *verification.mutable_tolerance() = output != nullptr ? output->tolerance() : criteria.given;
  if (verdict == v1::VERDICT_PASSED) WarnOfWhatPassed(criteria, verification);
  for (Comparisons* outputs :
       {verification.mutable_outputs(), verification.mutable_emulated_outputs(),
        verification.mutable_optimized_outputs(), verification.mutable_second_step_outputs()}) {
    std::stable_partition(outputs->pointer_begin(), outputs->pointer_end(),
                          [](const auto* it) { return it->decides() && it->fed_to().empty(); });
  }
}

}  // namespace onnxmill
