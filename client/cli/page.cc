#include "client/cli/page.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "client/cli/flag_names.h"
#include "client/cli/html.h"
#include "client/cli/outcome.h"
#include "client/cli/tables.h"
#include "client/cli/trade_page.h"

namespace onnxmill::cli {
namespace {

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; --line: #8884; --dim: #777; --plot: #3572c6;
        --good: #1a8a4a; --open: #b57800; --bad: #d23b30 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 60em; margin: 1.5em auto; padding: 0 1em }
h1 { font-size: 1.15em; font-weight: 500; overflow-wrap: anywhere }
h2 { font-size: 1em; margin: 1.6em 0 .4em }
p { margin: .25em 0; overflow-wrap: anywhere }
#verdict { border-left: .35em solid var(--tone); padding: .5em 1em;
           background: color-mix(in srgb, var(--tone) 9%, transparent) }
#verdict b { color: var(--tone); font-size: 1.3em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
tr { border-bottom: 1px solid var(--line) }
th, td { text-align: left; vertical-align: top; padding: .2em 1.4em .2em 0 }
td:last-child { overflow-wrap: anywhere }
th, footer, text { color: var(--dim); fill: var(--dim); font-weight: 400; font-size: 13px }
.beside { display: flex; flex-wrap: wrap; gap: 0 4em }
line { stroke: var(--line) }
polyline { fill: none; stroke: var(--plot); stroke-width: 1.5; stroke-linejoin: round }
circle { fill: var(--bad) }
circle.met { fill: var(--plot) }
circle.chosen { fill: var(--good) }
small { color: var(--dim) }
rect { fill: var(--plot) }
summary { cursor: pointer; font-weight: 500; margin-top: .6em }
footer { margin-top: 2em }
</style>
)";

std::string VerdictBox(const v1::Report& report) {
  const v1::Verification& verification = LeastProven(report).verification();
  const auto [word, tone] = [&]() -> std::pair<const char*, const char*> {
    if (verification.verdict() == v1::VERDICT_DIFFERS) return {"Differs", "bad"};
    if (report.has_error() && !report.has_verification()) return {"Failed", "bad"};
    if (verification.verdict() != v1::VERDICT_PASSED) return {"Not verified", "open"};
    if (verification.standard() == v1::STANDARD_GROSS_ERRORS) {
      return {"Runs; accuracy not judged", "open"};
    }
    return {"Passed", "good"};
  }();
  std::string html =
      Paragraphs(report.has_error() ? report.error().message() : verification.reason());
  const bool is_trade = !report.optimization().goal().empty() && !report.has_error();
  std::vector<std::string> sentences = RunSentences(verification);
  // The others are about one result.
  if (!report.variants().empty() && !sentences.empty()) sentences = {sentences.back()};
  for (const std::string& sentence : sentences) html += Element("p", sentence);
  return absl::StrFormat("<div id=\"verdict\" style=\"--tone: var(--%s)\">%s%s</div>\n", tone,
                         Element("b", is_trade ? Headline(report) : word), html);
}

// The error of each layer, on a logarithmic scale of up to six decades.
std::string Plot(const v1::Verification& verification) {
  constexpr double kLeft = 50;
  constexpr double kWidth = 840;
  constexpr double kTop = 12;
  constexpr double kHeight = 180;
  double most = 0;
  double least = HUGE_VAL;
  for (const v1::LayerError& layer : verification.layers()) {
    if (!std::isnormal(layer.error())) continue;
    most = std::max(most, layer.error());
    least = std::min(least, layer.error());
  }
  if (most == 0) {
    return verification.layers().empty() ? "" : "<p>Every layer gives the same values.</p>";
  }
  const int top = static_cast<int>(std::floor(std::log10(most))) + 1;
  const int bottom = std::max(static_cast<int>(std::floor(std::log10(std::abs(least)))), top - 6);
  const auto height_of = [&](double power) {
    return kTop + (kHeight * (top - std::max<double>(bottom, power)) / (top - bottom));
  };

  std::string svg =
      R"(<svg viewBox="0 0 900 220" role="img" aria-label="The error along the layers">)";
  for (int power = bottom; power <= top; ++power) {
    absl::StrAppendFormat(
        &svg,
        R"(<line x1="%g" x2="%g" y1="%.1f" y2="%.1f"/><text x="%g" y="%.1f" text-anchor="end">%g</text>)",
        kLeft, kLeft + kWidth, height_of(power), height_of(power), kLeft - 6, height_of(power) + 4,
        std::pow(10, power));
  }
  std::string points;
  std::string marks;
  for (int i = 0; const v1::LayerError& layer : verification.layers()) {
    const double x = kLeft + (kWidth * (i++ + 0.5) / verification.layers_size());
    const double y = height_of(std::log10(layer.error()));
    absl::StrAppendFormat(&points, "%.1f,%.1f ", x, y);
    if (!layer.suspect()) continue;
    absl::StrAppendFormat(&marks, R"(<circle cx="%.1f" cy="%.1f" r="4.5">%s</circle>)", x, y,
                          Element("title", layer.node()));
  }
  return absl::StrFormat(
      R"(%s<polyline points="%s"/>%s<text x="%g" y="214">RMS error of %s, from the inputs to the outputs. )"
      R"(Dots mark where it first grows.</text></svg>)",
      svg, points, marks, kLeft, Plural(verification.layers_size(), "value"));
}

// A bar for each result's size, error and time. The longest of each kind fills its column.
std::string Bars(const v1::Report& report, const Rows& rows) {
  constexpr double kLabels = 200;
  constexpr double kColumn = 230;
  constexpr double kRow = 24;
  std::vector<std::array<double, 3>> figures = {
      {static_cast<double>(report.input().bytes()), 0, report.verification().original_seconds()}};
  for (const v1::Report* result : ResultsOf(report)) {
    const v1::OutputComparison* worst = WorstOutput(result->verification());
    const double error = worst != nullptr ? worst->rms_error() + worst->mismatch() : 0;
    figures.push_back({static_cast<double>(result->output().bytes()),
                       std::isfinite(error) ? error : 0,
                       result->verification().converted_seconds()});
  }
  std::string svg = absl::StrFormat(
      R"(<svg viewBox="0 0 900 %g" role="img" aria-label="Size, error and time of each model">)",
      kRow * (static_cast<double>(figures.size()) + 1.5));
  for (size_t row = 0; row < figures.size(); ++row) {
    absl::StrAppendFormat(&svg, R"(<text y="%g">%s</text>)", kRow * static_cast<double>(row + 2),
                          Escaped(Shorten(rows[row + 1].front(), 28)));
  }
  double left = kLabels;
  for (size_t kind = 0; const char* title : {"size", "error", "time of one run"}) {
    double most = 0;
    for (const auto& of_row : figures) most = std::max(most, of_row[kind]);
    if (most > 0) {
      absl::StrAppendFormat(&svg, R"(<text x="%g" y="%g">%s</text>)", left, kRow, title);
      for (double top = (2 * kRow) - 12; const auto& of_row : figures) {
        absl::StrAppendFormat(&svg, R"(<rect x="%g" y="%g" width="%.1f" height="15"/>)", left, top,
                              (kColumn - 25) * of_row[kind] / most);
        top += kRow;
      }
      left += kColumn;
    }
    ++kind;
  }
  return svg + "</svg>";
}

std::string OutputTable(const v1::Verification& verification, size_t count) {
  static constexpr auto kMeanings = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"abs. error", "the largest difference of any value"},
      {"rel. error", "the same, as a share of that value or of the output's usual size"},
      {"RMS error", "the usual difference, as a share of the output's usual size"},
      {"cosine", "how alike the two outputs point, on the worst sample; 1 is the same"},
      {"mismatch", "the share of labels that differ"},
      {"KL", "how far the classes' probabilities move; 0 is the same"},
      {"top class", "how often the most likely class stays"},
      {"confident", "the same, where the original gives it more than 90%"},
  });
  const Rows rows = OutputRows(verification, count);
  if (rows.size() < 2) return "";
  std::string html = Table(rows);
  for (const auto& [column, meaning] : kMeanings) {
    if (std::ranges::count(rows.front(), column) == 0) continue;
    absl::StrAppend(&html, "<p>", Element("small", absl::StrCat(column, ": ", meaning, ".")),
                    "</p>");
  }
  return html;
}

std::string Details(const v1::Report& report) {
  constexpr size_t kListed = 10;
  const v1::Verification& verification = report.verification();
  std::string paragraphs;
  for (const std::string& warning :
       report.warnings().empty() ? verification.warnings() : report.warnings()) {
    paragraphs += Paragraphs(warning);
  }
  Rows passes = PassRows(report);
  passes.insert(passes.begin(), {"pass", "what it did"});
  std::string html = absl::StrCat(
      TradeSections(report), HtmlSection("Outputs", OutputTable(verification, kListed)),
      HtmlSection("Limits", Table(LimitRows(verification, kListed))),
      HtmlSection("Error along the layers",
                  Plot(verification) + Table(LayerRows(verification, kListed))),
      HtmlSection("Warnings", paragraphs), HtmlSection("Passes", Table(passes)));
  if (!report.has_output()) return html;
  return absl::StrCat(
      html, LayerSection(report.optimization()), "<div class=\"beside\">",
      HtmlSection("Size", Table(SizeRows(report.input(), report.output()))),
      HtmlSection("Operators", Table(OperatorRows(report.input(), report.output()))), "</div>");
}

std::string Comparison(const v1::Report& report, std::string_view output) {
  const Rows rows = VariantRows(report, std::filesystem::path(output).filename().native());
  std::string html = HtmlSection("Variants", Table(rows) + Bars(report, rows));
  for (size_t row = 2; const v1::Report* result : ResultsOf(report)) {
    const bool differs = result->verification().verdict() == v1::VERDICT_DIFFERS;
    absl::StrAppend(&html, differs ? "<details open>" : "<details>",
                    Element("summary", rows[row++].front()), Details(*result), "</details>\n");
  }
  return html;
}

std::string Body(const v1::Report& report, std::string_view output) {
  if (report.models().empty()) {
    return VerdictBox(report) +
           (report.variants().empty() ? Details(report) : Comparison(report, output));
  }
  std::string html;
  for (const auto* parts : {&report.pairs(), &report.models()}) {
    for (const v1::Report& it : *parts) html += Element("h1", it.model()) + Body(it, it.model());
  }
  return html;
}

}  // namespace

std::string FormatPage(const v1::Report& report, std::string_view before, std::string_view after) {
  const std::string title = absl::StrCat(before, " → ", after);
  return absl::StrCat(kHead, Element("title", title), Element("h1", title), Body(report, after),
                      Element("footer", "onnxmill " + report.version()), "\n</html>\n");
}

}  // namespace onnxmill::cli
