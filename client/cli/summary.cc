#include "client/cli/summary.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/size.h"
#include "base/text.h"
#include "client/cli/flag_names.h"
#include "client/cli/outcome.h"
#include "client/cli/tables.h"

namespace onnxmill::cli {
namespace {

constexpr size_t kShownLosses = 3;
constexpr size_t kShownOutputs = 3;
constexpr size_t kShownLayers = 8;

std::string Cell(std::string_view name) { return Shorten(Printable(name), 60); }

std::string FormatLosses(const v1::Report& report) {
  Rows rows = {{absl::StrCat("worst of ", Plural(report.losses_size(), "rounded tensor")), "SNR",
                "max error", "clamped", "flushed"}};
  const auto snr = [](const v1::TensorLoss& loss) {
    return loss.has_snr_db() ? loss.snr_db() : HUGE_VAL;
  };
  std::vector<const v1::TensorLoss*> worst = Lowest(report.losses(), kShownLosses, snr);
  const auto clamped = std::ranges::find_if(report.losses(), &v1::TensorLoss::clamped);
  if (clamped != report.losses().end() && std::ranges::count(worst, &*clamped) == 0) {
    worst.push_back(&*clamped);
  }
  for (const v1::TensorLoss* loss : worst) {
    if (!loss->has_snr_db() && loss->clamped() == 0) continue;
    rows.push_back({Cell(loss->tensor()),
                    loss->has_snr_db() ? absl::StrFormat("%.1f dB", loss->snr_db()) : "",
                    absl::StrFormat("%.2g", loss->max_error()), absl::StrCat(loss->clamped()),
                    absl::StrCat(loss->flushed())});
  }
  return rows.size() > 1 ? FormatTable(rows) + "\n" : "";
}

std::string FormatKept(const v1::Report& report) {
  if (report.kept_nodes().empty()) return "";
  Rows rows = {
      {absl::StrCat(Plural(report.kept_nodes_size(), "node"), " kept their type"), "because"}};
  for (const v1::KeptNode& kept : report.kept_nodes()) {
    const std::string why = Shorten(Printable(kept.why()), 80);
    if (rows.size() <= kShownLosses && rows.back().back() != why) {
      rows.push_back({Cell(kept.node()), why});
    }
  }
  return FormatTable(rows) + "\n";
}

std::string FormatTransfer(const v1::Report& report) {
  if (report.job_id().empty() && report.sent_bytes() == 0) return "";
  return absl::StrCat("Sent ", FormatSize(report.sent_bytes()), " and received ",
                      FormatSize(report.received_bytes()), ".\n");
}

std::string FormatDetails(const v1::Report& report) {
  const Rows passes = PassRows(report);
  Rows types = SizeRows(report.input(), report.output());
  std::erase_if(types, [](const auto& row) { return !row[0].starts_with(' '); });
  types.insert(types.begin(), {"tensors", "before", "after"});
  return absl::StrCat(FormatTable(types), "\n", FormatTable(passes), passes.empty() ? "" : "\n",
                      FormatLosses(report), FormatKept(report));
}

std::string FormatResult(const v1::Report& report, bool is_verbose) {
  std::string text = FormatTable(OutcomeRows(report)) + "\n";
  const std::vector<std::string> sentences = OutcomeSentences(report);
  for (const std::string& sentence : sentences) text += Paragraph(sentence);
  if (!sentences.empty()) text += "\n";
  if (const std::vector<int> others = OtherPoints(report.optimization()); !others.empty()) {
    text += FormatTable(TradeRows(report, others)) + "These figures are estimates.\n\n";
  }
  if (is_verbose) text += FormatDetails(report);
  const v1::Verification& verification = report.verification();
  if (is_verbose || verification.verdict() == v1::VERDICT_DIFFERS) {
    return text + FormatVerification(verification);
  }
  return verification.samples() > 0 ? text + Paragraph(RunSentences(verification).back()) : text;
}

std::string FormatVariants(const v1::Report& report, const std::filesystem::path& output) {
  std::string text = FormatTable(VariantRows(report, output.filename().native())) + "\n";
  // A variant that failed gets the figures that its error speaks of.
  for (const v1::Report* result : ResultsOf(report)) {
    if (result->verification().verdict() != v1::VERDICT_DIFFERS) continue;
    return text + FormatVerification(result->verification());
  }
  const std::vector<std::string> sentences = RunSentences(LeastProven(report).verification());
  return sentences.empty() ? text : absl::StrCat(text, sentences.back(), "\n");
}

std::string FormatModel(const v1::Report& report, const std::filesystem::path& output,
                        bool is_verbose) {
  return absl::StrCat(Headline(report), "\n\n",
                      report.variants().empty() ? FormatResult(report, is_verbose)
                                                : FormatVariants(report, output));
}

std::string FormatFolder(const v1::Report& folder, bool is_verbose) {
  std::string text;
  for (const v1::Report& it : folder.models()) {
    absl::StrAppend(&text, Heading(it.model()), FormatModel(it, it.model(), is_verbose), "\n");
  }
  for (const v1::Report& pair : folder.pairs()) {
    absl::StrAppend(&text, Heading(pair.model()), Headline(pair), "\n");
    for (const std::string& sentence : OutcomeSentences(pair)) text += Paragraph(sentence);
    absl::StrAppend(&text, is_verbose ? FormatVerification(pair.verification()) : "", "\n");
  }
  return text;
}

}  // namespace

std::string FormatComparisons(const v1::Report& folder) {
  std::string text;
  for (const auto* parts : {&folder.models(), &folder.pairs()}) {
    for (const v1::Report& it : *parts) {
      absl::StrAppend(&text, text.empty() ? "" : "\n", Heading(it.model()),
                      FormatVerification(it.verification()));
    }
  }
  return text;
}

std::string FormatVerification(const v1::Verification& verification) {
  const Rows outputs = OutputRows(verification, kShownOutputs);
  std::string text = outputs.size() > 1 ? FormatTable(outputs) : "";
  if (const Rows layers = LayerRows(verification, kShownLayers); layers.size() > 1) {
    absl::StrAppend(&text, "\n", FormatTable(layers), "\n");
  }
  for (const std::string& sentence : RunSentences(verification)) {
    absl::StrAppend(&text, sentence, "\n");
  }
  return text;
}

std::string FormatSummary(const v1::Report& report, const std::filesystem::path& output,
                          double seconds, bool is_verbose) {
  const bool has_variants = !report.variants().empty();
  const bool is_a_folder = !report.models().empty();
  std::string text =
      is_a_folder
          ? FormatFolder(report, is_verbose)
          : FormatModel(report,
                        report.model().empty() ? output : std::filesystem::path(report.model()),
                        is_verbose);
  if (!report.ok()) return text;
  uint64_t data_files = 0;
  for (const v1::Report* result : ResultsOf(report)) {
    data_files += is_a_folder ? 0 : result->output().files() - 1;
  }
  std::string written = Printable(output.native());
  if (has_variants) {
    absl::StrAppend(&written, data_files > 0 ? ", " : " and ",
                    Plural(report.variants_size(), "variant"));
  }
  const v1::Report& weakest = LeastProven(report);
  std::string caveat = Printable(weakest.verification().caveat());
  if (!caveat.empty()) {
    const bool is_variant = !weakest.variant().empty();
    if (!is_variant) caveat.front() = absl::ascii_toupper(caveat.front());
    caveat = absl::StrCat(is_variant ? "Variant " + Quote(weakest.variant()) + ": " : "",
                          WithFlagNames(caveat), "\n");
  }
  if (report.reused()) {
    return absl::StrCat(text, "Nothing has changed since this request wrote ",
                        Printable(output.native()), ".\n", caveat);
  }
  return absl::StrFormat(
      "%s%sWrote %s%s in %.2f s%s.\n%s", text, FormatTransfer(report), written,
      data_files > 0 ? " and " + Plural(data_files, "data file") : "", seconds,
      report.job_id().empty() ? "" : ", as job " + Shorten(Printable(report.job_id()), 64), caveat);
}

}  // namespace onnxmill::cli
