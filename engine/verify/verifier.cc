#include "engine/verify/verifier.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_format.h"
#include "base/text.h"
#include "engine/onnx/call_onnx_api.h"
#include "engine/operators/traits.h"
#include "engine/runtime/trial.h"
#include "engine/verify/comparison.h"
#include "engine/verify/emulation.h"
#include "engine/verify/tolerance.h"

namespace onnxmill {
namespace {

constexpr int kMaxOverflows = 100;

using Comparisons = google::protobuf::RepeatedPtrField<v1::OutputComparison>;
using OutputsByName = absl::flat_hash_map<std::string_view, std::span<const Tensor>>;

OutputsByName ByName(const std::vector<RuntimeOutput>& outputs) {
  OutputsByName by_name;
  for (const RuntimeOutput& output : outputs) by_name[output.name] = output.parts;
  return by_name;
}

bool HasValues(std::span<const Tensor> parts) {
  return std::ranges::any_of(parts,
                             [](const Tensor& part) { return ElementCount(part.dims()) > 0; });
}

void MarkUnverified(v1::OutputComparison& output, std::string_view reason) {
  output.set_verdict(v1::VERDICT_NOT_VERIFIED);
  output.set_reason(reason);
}

const v1::OutputComparison* First(const Comparisons& outputs, v1::Verdict verdict) {
  const auto found = std::ranges::find(outputs, verdict, &v1::OutputComparison::verdict);
  return found == outputs.end() ? nullptr : &*found;
}

std::string Sentence(const v1::OutputComparison& output) {
  return absl::StrCat("the output ", Quote(output.name()), " ", output.reason(), ".");
}

class Verifier {
 public:
  Verifier(const Model& converted, const VerifyOptions& options, const TrialSettings& trials,
           Spill& spill)
      : converted_(converted), options_(options), trials_(trials), spill_(spill) {
    *result_.mutable_tolerance() = CompleteTolerance(options.tolerance, options.rounding);
  }

  absl::StatusOr<v1::Verification> Run(Model original) && {
    ABSL_RETURN_IF_ERROR(Attempt("the original cannot be run", RunOriginal(std::move(original))));
    if (obstacle_.empty()) {
      ABSL_RETURN_IF_ERROR(Attempt("the converted model cannot be run", RunConverted()));
      ABSL_RETURN_IF_ERROR(Attempt("its 16-bit arithmetic cannot be emulated", RunEmulation()));
    }
    Conclude();
    return std::move(result_);
  }

 private:
  // Turns a refusal by ONNX Runtime into a reason.
  absl::Status Attempt(std::string_view what, const absl::Status& status) {
    if (!HasReason(status, Reason::kCannotConvert)) return status;
    if (obstacle_.empty()) obstacle_ = WithContext(status, what).message();
    return absl::OkStatus();
  }

  absl::Status RunOriginal(Model original) {
    if (options_.expects_every_output) NoteMissingOutputs(original);
    ABSL_ASSIGN_OR_RETURN(pairing_, Pair(original, converted_, options_.renamed));
    const bool may_be_random = std::ranges::any_of(
        original.AllNodes(), [](const Node& node) { return Has(node, kRandom); });
    ABSL_ASSIGN_OR_RETURN(const Runner runner, Runner::Load(std::move(original), trials_));
    ABSL_ASSIGN_OR_RETURN(trial_, RunTrial(runner, pairing_.original_inputs, trials_, spill_));
    result_.set_samples(trial_.inputs.size());
    for (const auto& [name, size] : trial_.dims) {
      (*result_.mutable_dims())[Shorten(Printable(name), 200)] = size;
    }
    return may_be_random ? FindRandomOutputs(runner) : absl::OkStatus();
  }

  void NoteMissingOutputs(const Model& original) {
    absl::flat_hash_set<std::string_view> names;
    for (const Value* output : converted_.graph().outputs()) names.insert(output->name());
    for (const Value* output : original.graph().outputs()) {
      if (names.contains(output->name())) continue;
      v1::OutputComparison& entry = *result_.add_outputs();
      entry.set_name(Printable(output->name()));
      MarkUnverified(entry, "is only in the first model");
    }
  }

  // By running again: noise that is scaled by zero leaves an output as good as any.
  absl::Status FindRandomOutputs(const Runner& runner) {
    for (size_t sample = 0; sample < trial_.inputs.size(); ++sample) {
      ABSL_ASSIGN_OR_RETURN(const std::vector<RuntimeOutput> again,
                            runner.Run(trial_.inputs[sample]));
      for (size_t i = 0; i < again.size(); ++i) {
        v1::OutputComparison comparison;
        ABSL_RETURN_IF_ERROR(Compare(trial_.outputs[sample][i].parts, again[i].parts, comparison));
        Judge({}, comparison);
        if (comparison.verdict() != v1::VERDICT_PASSED) random_.insert(again[i].name);
      }
    }
    return absl::OkStatus();
  }

  absl::Status RunConverted() {
    ABSL_ASSIGN_OR_RETURN(Model copy, CopyOf(converted_));
    ABSL_ASSIGN_OR_RETURN(const Runner runner, Runner::Load(std::move(copy), trials_));
    return CompareRuns(runner, result_.tolerance(), *result_.mutable_outputs());
  }

  absl::Status RunEmulation() {
    ABSL_ASSIGN_OR_RETURN(const std::optional<Emulation> emulation,
                          Emulate(converted_, trials_, spill_));
    if (!emulation) return absl::OkStatus();
    // The original was not emulated, even if it has 16 bits itself.
    const v1::Tolerance tolerance =
        CompleteTolerance(options_.tolerance, std::max(options_.rounding, emulation->rounding));
    ABSL_RETURN_IF_ERROR(
        CompareRuns(emulation->runner, tolerance, *result_.mutable_emulated_outputs()));

    std::vector<HalfValue> values = *emulation->values;
    std::ranges::stable_partition(values, &HalfValue::went_past_masks);
    for (const HalfValue& value : values) {
      if (value.peak == 0 || result_.overflows_size() == kMaxOverflows) continue;
      v1::Overflow& overflow = *result_.add_overflows();
      overflow.set_node(value.node);
      overflow.set_peak(value.peak);
      overflowed_past_masks_ |= value.went_past_masks;
    }
    return absl::OkStatus();
  }

  Feeds FeedsFor(size_t sample) const {
    OutputsByName sources = ByName(trial_.outputs[sample]);
    for (const NamedTensor& feed : trial_.inputs[sample]) sources[feed.name] = {&feed.tensor, 1};
    Feeds feeds;
    for (const auto& [name, source] : pairing_.sources) {
      if (sources[source].size() == 1) feeds.push_back({name, sources[source].front()});
    }
    return feeds;
  }

  absl::Status CompareRuns(const Runner& runner, const v1::Tolerance& tolerance,
                           Comparisons& results) const {
    std::vector<v1::OutputComparison> comparisons(pairing_.outputs.size());
    std::vector<bool> has_values(comparisons.size());
    for (size_t sample = 0; sample < trial_.inputs.size(); ++sample) {
      ABSL_ASSIGN_OR_RETURN(const std::vector<RuntimeOutput> outputs, runner.Run(FeedsFor(sample)));
      OutputsByName expected = ByName(trial_.outputs[sample]);
      OutputsByName actual = ByName(outputs);
      for (size_t i = 0; const auto& [name, original] : pairing_.outputs) {
        if (!original.empty() && !random_.contains(original)) {
          ABSL_RETURN_IF_ERROR(Compare(expected[original], actual[name], comparisons[i]));
        }
        has_values[i] = has_values[i] || HasValues(expected[original]);
        ++i;
      }
    }
    // One empty output is an answer, such as "no object found". All of them are none.
    const bool has_any_values = std::ranges::count(has_values, true) > 0;
    for (size_t i = 0; const auto& [name, original] : pairing_.outputs) {
      v1::OutputComparison& comparison = *results.Add() = comparisons[i];
      comparison.set_name(Shorten(Printable(name), 200));
      Judge(tolerance, comparison);
      const bool is_vacuous = !comparison.has_cosine() && !comparison.has_mismatch() &&
                              (has_values[i] || !has_any_values);
      if (original.empty()) {
        MarkUnverified(comparison, "is only in the second model");
      } else if (random_.contains(original)) {
        MarkUnverified(comparison, "is random: the original gives another each time it is run");
      } else if (is_vacuous && comparison.verdict() == v1::VERDICT_PASSED) {
        MarkUnverified(comparison,
                       "has no finite value on these inputs. Give real ones with `samples`");
      }
      ++i;
    }
    return absl::OkStatus();
  }

  std::string Advice() const {
    if (options_.rounding == Rounding::kNone) return "";
    return absl::StrCat(
        "\n",
        trials_.samples.empty()
            ? "The inputs were made up; real ones, given with `samples`, may do better. "
            : "",
        "Leave more as it is with keep_op or keep_node, or allow more with that limit.");
  }

  void Conclude() {
    const v1::OutputComparison* plain = First(result_.outputs(), v1::VERDICT_DIFFERS);
    const v1::OutputComparison* emulated = First(result_.emulated_outputs(), v1::VERDICT_DIFFERS);
    const v1::OutputComparison* unverified = First(result_.outputs(), v1::VERDICT_NOT_VERIFIED);
    // Masks that add up to minus infinity are to blame only for a NaN.
    if (emulated != nullptr && !result_.overflows().empty() &&
        (overflowed_past_masks_ || emulated->new_non_finite() > 0)) {
      const v1::Overflow& first = result_.overflows(0);
      Set(v1::VERDICT_DIFFERS,
          absl::StrFormat(
              "%s reaches %.6g, past float16's 65504. Where float16 is real, as on a GPU, %s\n"
              "Use to_float16(calibrate=true), which keeps such nodes in float32.",
              first.node(), first.peak(), Sentence(*emulated)));
    } else if (plain != nullptr || emulated != nullptr) {
      Set(v1::VERDICT_DIFFERS,
          absl::StrCat(plain != nullptr
                           ? Sentence(*plain)
                           : "where 16 bits are real, as on a GPU, " + Sentence(*emulated),
                       Advice()));
    } else if (!obstacle_.empty()) {
      Set(v1::VERDICT_NOT_VERIFIED, obstacle_);
    } else if (unverified != nullptr || result_.outputs().empty()) {
      Set(v1::VERDICT_NOT_VERIFIED,
          unverified != nullptr ? Sentence(*unverified) : "the model has no output.");
    } else {
      Set(v1::VERDICT_PASSED, "");
    }
  }

  void Set(v1::Verdict verdict, std::string_view reason) {
    result_.set_verdict(verdict);
    result_.set_reason(reason);
  }

  const Model& converted_;
  const VerifyOptions& options_;
  const TrialSettings& trials_;
  Spill& spill_;
  Pairing pairing_;
  Trial trial_;
  absl::flat_hash_set<std::string> random_;  // By their names in the original.
  std::string obstacle_;
  bool overflowed_past_masks_ = false;
  v1::Verification result_;
};

}  // namespace

absl::StatusOr<v1::Verification> Verify(Model original, const Model& converted,
                                        const VerifyOptions& options, const TrialSettings& trials,
                                        Spill& spill) {
  return Verifier(converted, options, trials, spill).Run(std::move(original));
}

}  // namespace onnxmill
