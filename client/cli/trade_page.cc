#include "client/cli/trade_page.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "client/cli/html.h"
#include "client/cli/outcome.h"

namespace onnxmill::cli {
namespace {

// By the user's own score, if there is one.
std::optional<double> DropAt(const v1::Optimization& found, int index) {
  const v1::TradePoint& it = found.candidates(index);
  if (it.has_score()) {
    return (found.original_score() - it.score()) / std::abs(found.original_score());
  }
  const bool counts = !found.has_original_score() || index + 1 == found.candidates_size();
  return counts && it.has_drop() ? std::optional(it.drop()) : std::nullopt;
}

// The score that each candidate keeps, against its time or its size. A loss is drawn by its root,
// so that small ones stay apart.
std::string TradePlot(const v1::Report& report, const std::vector<int>& tried) {
  constexpr double kLeft = 60;
  constexpr double kWidth = 810;
  constexpr double kTop = 14;
  constexpr double kHeight = 190;
  const v1::Optimization& found = report.optimization();
  const bool is_for_time = found.goal() == "cpu";
  double most = 0.02;
  for (const int i : tried) most = std::max(most, std::min(*DropAt(found, i), 1.0));
  const auto height_of = [&](double drop) {
    return kTop + (kHeight * std::sqrt(std::clamp(drop / most, 0.0, 1.0)));
  };
  std::string svg = R"(<svg viewBox="0 0 900 250" role="img" aria-label="Accuracy against cost">)";
  for (const double drop : {0.0, 0.002, 0.01, 0.02, 0.05, 0.2, 0.5, 1.0}) {
    if (drop > most || (drop > 0 && drop < most / 100)) continue;
    absl::StrAppendFormat(&svg,
                          R"(<line x1="%g" x2="%g" y1="%.1f" y2="%.1f"/>)"
                          R"(<text x="%g" y="%.1f" text-anchor="end">%g%%</text>)",
                          kLeft, kLeft + kWidth, height_of(drop), height_of(drop), kLeft - 8,
                          height_of(drop) + 4, 100 * (1 - drop));
  }
  for (int percent = 0; percent <= 100; percent += 20) {
    absl::StrAppendFormat(&svg, R"(<text x="%g" y="226" text-anchor="middle">%d%%</text>)",
                          kLeft + (kWidth * percent / 100), percent);
  }
  std::string line;
  std::string dots;
  for (const int i : tried) {
    const v1::TradePoint& it = found.candidates(i);
    const double cost = is_for_time ? TimeShare(report, it)
                                    : static_cast<double>(it.bytes()) /
                                          static_cast<double>(found.candidates().rbegin()->bytes());
    const double x = kLeft + (kWidth * std::clamp(cost, 0.0, 1.0));
    const double y = height_of(*DropAt(found, i));
    const bool is_chosen = std::cmp_equal(i, found.chosen());
    const char* kind = it.meets_limits() ? "met" : "missed";
    absl::StrAppendFormat(&line, "%.1f,%.1f ", x, y);
    absl::StrAppendFormat(&dots, R"(<circle class="%s" cx="%.1f" cy="%.1f" r="%d"/>)",
                          is_chosen ? "chosen" : kind, x, y, is_chosen ? 7 : 4);
  }
  return absl::StrFormat(
      R"(%s<polyline points="%s"/>%s<text x="%g" y="246">The estimated score that is kept, against )"
      R"(the %s. Green was written, blue meets the limits, and red does not.</text></svg>)",
      svg, line, dots, kLeft, is_for_time ? "estimated time" : "size");
}

}  // namespace

std::string TradeSections(const v1::Report& report) {
  const v1::Optimization& found = report.optimization();
  if (found.goal().empty()) return "";
  std::string outcome = Table(OutcomeRows(report));
  for (const std::string& sentence : OutcomeSentences(report)) outcome += Element("p", sentence);
  std::vector<int> tried;
  for (int i = 0; i < found.candidates_size(); ++i) {
    if (DropAt(found, i)) tried.push_back(i);
  }
  const std::string trade = absl::StrCat(TradePlot(report, tried), Table(TradeRows(report, tried)),
                                         Element("p", "These figures are estimates."));
  return HtmlSection("Result", outcome) + HtmlSection("The trade", tried.size() > 1 ? trade : "");
}

std::string LayerSection(const v1::Optimization& found) {
  if (found.chain().empty() && found.layers().empty()) return "";
  Rows rows = {{"form", "values", "weight", "layer"}};
  for (const v1::LayerForm& it : found.layers()) {
    rows.push_back({it.form(), absl::StrCat(it.elements()), it.weight(), it.node()});
  }
  return absl::StrCat("<details>",
                      Element("summary", "The form of each layer, and the plan as a chain"),
                      Element("p", found.chain()), Table(rows), "</details>\n");
}

}  // namespace onnxmill::cli
