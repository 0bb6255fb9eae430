#include "client/cli/outcome.h"

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/size.h"
#include "base/text.h"
#include "client/cli/tables.h"

namespace onnxmill::cli {
namespace {

constexpr int kShownAssurances = 2;

const v1::TradePoint& ChosenOf(const v1::Optimization& found) {
  return std::cmp_less(found.chosen(), found.candidates_size())
             ? found.candidates(static_cast<int>(found.chosen()))
             : v1::TradePoint::default_instance();
}

std::string Kept(double drop) {
  return absl::StrFormat("%g%%", std::floor(1000 * (1 - drop)) / 10);
}

// To two digits, and never below.
double RoundedUp(double value) {
  const double unit = std::pow(10, std::floor(std::log10(value)) - 1);
  return value > 0 ? std::ceil(value / unit) * unit : 0;
}

// Empty for a candidate that no flag is known to get.
std::string FlagFor(const v1::Optimization& found, int index) {
  const v1::TradePoint& it = found.candidates(index);
  if (found.has_original_score()) {
    const double lost = (found.original_score() - it.score()) / std::abs(found.original_score());
    return it.has_score() && lost > 0 && lost < 1 ? absl::StrCat("--max-drop ", RoundedUp(lost))
                                                  : "";
  }
  std::string drop = absl::StrCat("--max-drop ", RoundedUp(it.drop()));
  if (found.goal() != "size") return drop;
  // A size alone is held to verification's defaults.
  return absl::StrCat("--max-size ", (it.bytes() / kKiB) + 1, "KiB",
                      it.drop() > 0.02 ? " " + drop : "");
}

std::string Nearness(const v1::OutputComparison& it) {
  if (it.has_kl()) {
    return absl::StrFormat("keeps its top class in %.4g%% of cases, with a KL divergence of %.2g",
                           std::round(1000 * it.agreement()) / 10, it.kl());
  }
  if (it.has_cosine()) {
    return it.rms_error() < 1e-5
               ? "is the same"
               : absl::StrFormat("is off by %.2g%% of its size", 100 * it.rms_error());
  }
  return absl::StrFormat("differs in %.2g%% of its values", 100 * it.mismatch());
}

std::string FormsOf(const v1::Optimization& found) {
  std::map<std::string, int> counts;
  for (const v1::LayerForm& layer : found.layers()) ++counts[Printable(layer.form())];
  std::vector<std::pair<std::string, int>> sorted(counts.begin(), counts.end());
  std::ranges::stable_sort(sorted, std::greater(), [](const auto& it) { return it.second; });
  std::vector<std::string> parts;
  parts.reserve(sorted.size());
  for (const auto& [form, count] : sorted) {
    parts.push_back(
        absl::StrCat(count, " ",
                     absl::StrReplaceAll(
                         form, {{"static", "static int8"},
                                {"dynamic", "dynamic int8"},
                                {"_smoothed", " with outliers moved"},
                                {"float", found.goal() == "size" ? "stored in 16 bits" : "float"},
                                {"int8_blocks", "in blocks of 8 bits"},
                                {"int8", "stored in 8 bits"},
                                {"int4", "stored in 4 bits"}})));
  }
  return absl::StrCat("Layers: ", absl::StrJoin(parts, ", "), ".");
}

}  // namespace

std::string Headline(const v1::Report& report) {
  const v1::Verification& verification = LeastProven(report).verification();
  const v1::Optimization& found = report.optimization();
  const v1::TradePoint& chosen = ChosenOf(found);
  if (verification.verdict() == v1::VERDICT_DIFFERS) {
    return "Refused: the result is too far from the original.";
  }
  const bool is_exact =
      !found.goal().empty() && found.chosen() + 1 == static_cast<uint32_t>(found.candidates_size());
  if (is_exact && verification.verdict() == v1::VERDICT_PASSED) {
    return "Only simplified: the result computes what the original does.";
  }
  if (chosen.has_score()) {
    return absl::StrFormat("Passed: your score is %g, and the original's is %g.", chosen.score(),
                           found.original_score());
  }
  if (verification.verdict() == v1::VERDICT_UNSPECIFIED) {
    return "Converted. The result was not run.";
  }
  if (verification.verdict() != v1::VERDICT_PASSED) return "Not verified.";
  if (verification.standard() == v1::STANDARD_GROSS_ERRORS) {
    return "It runs, and its accuracy was not judged.";
  }
  if (verification.standard() == v1::STANDARD_LOSSLESS) {
    return "Passed: the result computes what the original does.";
  }
  if (!chosen.has_drop() || found.goal().empty()) return "Passed: the result is within its limits.";
  return absl::StrCat("Passed: the result keeps an estimated ", Kept(chosen.drop()),
                      " of its score on its task.");
}

Rows OutcomeRows(const v1::Report& report) {
  Rows rows = SizeRows(report.input(), report.output());
  std::erase_if(rows, [](const auto& row) {
    return row[0].starts_with(' ') || (row[0] == "files" && row[1] == row[2]);
  });
  const v1::Verification& it = report.verification();
  if (it.has_converted_seconds() && it.original_seconds() > 0) {
    rows.insert(
        rows.begin() + 2,
        {"CPU time", Milliseconds(it.original_seconds()), Milliseconds(it.converted_seconds()),
         absl::StrFormat("%.0f%%, give or take %.0f",
                         100 * it.converted_seconds() / it.original_seconds(),
                         50 * (it.greatest_time_ratio() - it.least_time_ratio()))});
  }
  return rows;
}

std::vector<std::string> OutcomeSentences(const v1::Report& report) {
  std::vector<std::string> sentences;
  v1::Verification first_step = report.verification();
  first_step.clear_second_step_outputs();
  if (const v1::OutputComparison* worst = WorstOutput(first_step);
      worst != nullptr && (worst->has_cosine() || worst->has_mismatch())) {
    sentences.push_back(
        absl::StrCat("The output ", Quote(worst->name()), " ", Nearness(*worst), "."));
  }
  const v1::Optimization& found = report.optimization();
  for (int i = 0; i < std::min(found.assurances_size(), kShownAssurances); ++i) {
    const v1::Assurance& it = found.assurances(i);
    sentences.push_back(absl::StrCat(
        "On new data, ",
        found.assurances_size() > 1 ? absl::StrCat("for ", Quote(it.output()), ", ") : "",
        Printable(it.text())));
  }
  if (found.is_timed_by_token() && ChosenOf(found).time_share() < 1) {
    sentences.push_back(absl::StrFormat(
        "The CPU time above is for a whole text. Each new token takes an estimated %.0f%% of the "
        "original's time.",
        100 * ChosenOf(found).time_share()));
  }
  if (!found.layers().empty()) sentences.push_back(FormsOf(found));
  return sentences;
}

// The table of rates knows better what one candidate saves beside another than what either takes.
// So what it saves is scaled by what the chosen one was measured to save.
double TimeShare(const v1::Report& report, const v1::TradePoint& point) {
  const v1::Verification& timed = report.verification();
  const double expected = 1 - ChosenOf(report.optimization()).time_share();
  if (report.optimization().is_timed_by_token() || !(timed.original_seconds() > 0) ||
      expected < 0.1 || timed.converted_seconds() > timed.original_seconds()) {
    return point.time_share();
  }
  const double saved = 1 - (timed.converted_seconds() / timed.original_seconds());
  return 1 - ((1 - point.time_share()) * std::clamp(saved / expected, 0.5, 1.5));
}

Rows TradeRows(const v1::Report& report, const std::vector<int>& indices) {
  const v1::Optimization& found = report.optimization();
  Rows rows = {{found.limits().ByteSizeLong() > 0 ? "in place of your limits" : "other choices",
                "size", "time", "score kept", found.has_original_score() ? "your score" : ""}};
  for (const int i : indices) {
    const v1::TradePoint& it = found.candidates(i);
    const bool is_chosen = std::cmp_equal(i, found.chosen());
    rows.push_back(
        {is_chosen ? "this one" : FlagFor(found, i),
         FormatSize(is_chosen ? report.output().bytes() : it.bytes()),
         it.has_time_share() ? absl::StrFormat("%.0f%%", 100 * TimeShare(report, it)) : "",
         it.has_drop() ? Kept(it.drop()) : "", it.has_score() ? absl::StrCat(it.score()) : ""});
  }
  return rows;
}

std::vector<int> OtherPoints(const v1::Optimization& found) {
  constexpr double kRuin = 0.25;
  const int chosen = static_cast<int>(found.chosen());
  const double own = ChosenOf(found).drop();
  std::vector<int> faster;
  std::vector<int> others;
  for (int i = 0; i < found.candidates_size() && found.goal() != "gpu"; ++i) {
    const v1::TradePoint& it = found.candidates(i);
    const bool is_exact = i + 1 == found.candidates_size();
    if (i == chosen || (!it.has_drop() && !it.has_score()) || FlagFor(found, i).empty()) continue;
    if (i < chosen && it.drop() < kRuin && (it.drop() > own || it.has_score())) faster.push_back(i);
    if (i > chosen && (is_exact || (others.empty() && (it.drop() < own || it.has_score())))) {
      others.push_back(i);
    }
  }
  if (faster.size() > 1 && others.size() < 2) others.insert(others.begin(), faster.back());
  if (!faster.empty()) others.insert(others.begin(), faster.front());
  return others;
}

}  // namespace onnxmill::cli
