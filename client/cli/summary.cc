#include "client/cli/summary.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/size.h"
#include "base/text.h"
#include "client/cli/terminal.h"

namespace onnxmill::cli {
namespace {

constexpr size_t kShownLosses = 3;
constexpr size_t kShownOutputs = 4;

using Rows = std::vector<std::vector<std::string>>;

Rows Comparison(const v1::ModelSummary& before, const v1::ModelSummary& after) {
  const double share =
      100.0 * static_cast<double>(after.bytes()) / static_cast<double>(before.bytes());
  Rows rows = {{"", "before", "after"},
               {"size", FormatSize(before.bytes()), FormatSize(after.bytes()),
                absl::StrFormat("%.1f%%", share)}};

  std::map<std::string, std::pair<uint64_t, uint64_t>> by_type;
  for (const auto& [type, bytes] : before.tensor_bytes()) by_type[type].first = bytes;
  for (const auto& [type, bytes] : after.tensor_bytes()) by_type[type].second = bytes;
  for (const auto& [type, bytes] : by_type) {
    rows.push_back({"  " + Printable(type), FormatSize(bytes.first), FormatSize(bytes.second)});
  }

  const auto add = [&](const char* name, auto field) {
    rows.push_back({name, absl::StrCat((before.*field)()), absl::StrCat((after.*field)())});
  };
  add("files", &v1::ModelSummary::files);
  add("nodes", &v1::ModelSummary::nodes);
  if (before.opset() != after.opset()) add("opset", &v1::ModelSummary::opset);
  if (before.ir_version() != after.ir_version()) add("IR version", &v1::ModelSummary::ir_version);
  return rows;
}

std::string DescribePass(const v1::PassReport& pass) {
  std::vector<std::string> parts;
  if (!pass.changed()) parts.emplace_back("no change");
  for (const auto& [name, count] : std::map(pass.counters().begin(), pass.counters().end())) {
    parts.push_back(
        absl::StrCat(Printable(name), "=",
                     name.starts_with("bytes_") ? FormatSize(count) : absl::StrCat(count)));
  }
  return absl::StrJoin(parts, ", ");
}

// Pointers to the first `count` entries, in ascending order of `key`.
template <typename Entry, typename Key>
std::vector<const Entry*> Lowest(const google::protobuf::RepeatedPtrField<Entry>& entries,
                                 size_t count, Key key) {
  std::vector<const Entry*> sorted(entries.pointer_begin(), entries.pointer_end());
  std::ranges::stable_sort(sorted, {}, [&](const Entry* entry) { return key(*entry); });
  sorted.resize(std::min(count, sorted.size()));
  return sorted;
}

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
    const std::string why = Cell(kept.why());
    if (rows.size() <= kShownLosses && rows.back().back() != why) {
      rows.push_back({Cell(kept.node()), why});
    }
  }
  return FormatTable(rows) + "\n";
}

std::string FormatTransfer(const v1::Report& report) {
  if (report.job_id().empty()) return "";
  return absl::StrCat("Sent ", FormatSize(report.sent_bytes()), " and received ",
                      FormatSize(report.received_bytes()), ".\n");
}

void AddOutputs(const google::protobuf::RepeatedPtrField<v1::OutputComparison>& outputs,
                std::string_view suffix, Rows& rows) {
  const auto goodness = [](const v1::OutputComparison& output) {
    return std::pair(output.verdict() == v1::VERDICT_PASSED,
                     -output.max_rel_error() - output.mismatch());
  };
  for (const v1::OutputComparison* output : Lowest(outputs, kShownOutputs, goodness)) {
    const auto figure = [&](const char* text, bool is_there) { return is_there ? text : ""; };
    rows.push_back(
        {absl::StrCat(Cell(output->name()), suffix),
         output->has_cosine() ? absl::StrFormat("%.2g", output->max_abs_error()) : "",
         output->has_cosine() ? absl::StrFormat("%.2g", output->max_rel_error()) : "",
         output->has_cosine() ? absl::StrFormat("%.7f", output->cosine()) : "",
         output->has_mismatch() ? absl::StrFormat("%.3g%%", 100 * output->mismatch()) : "",
         absl::StrCat(figure("differs", output->verdict() == v1::VERDICT_DIFFERS),
                      figure("not verified", output->verdict() == v1::VERDICT_NOT_VERIFIED))});
  }
}

}  // namespace

std::string FormatVerification(const v1::Verification& verification) {
  const bool is_cut = std::cmp_greater(verification.outputs_size(), kShownOutputs);
  Rows rows = {
      {is_cut ? absl::StrCat("worst of ", verification.outputs_size(), " outputs") : "output",
       "abs. error", "rel. error", "cosine", "mismatch"}};
  AddOutputs(verification.outputs(), "", rows);
  AddOutputs(verification.emulated_outputs(), ", in real 16 bits", rows);
  std::string text = rows.size() > 1 ? FormatTable(rows) : "";
  if (!verification.overflows().empty()) {
    absl::StrAppendFormat(&text, "float16 overflows in %s, first in %s.\n",
                          Plural(verification.overflows_size(), "node"),
                          Printable(verification.overflows(0).node()));
  }
  if (verification.verdict() != v1::VERDICT_PASSED) return text;
  const std::map<std::string, int64_t> dims(verification.dims().begin(), verification.dims().end());
  return absl::StrCat(
      text, "Verified on ", Plural(verification.samples(), "sample"), dims.empty() ? "" : " with ",
      Shorten(Printable(absl::StrJoin(dims, ", ", absl::PairFormatter("="))), 300), ".\n");
}

std::string FormatSummary(const v1::Report& report, const std::filesystem::path& output,
                          double seconds) {
  Rows passes;
  for (const v1::PassReport& pass : report.passes()) {
    passes.push_back({Printable(pass.name()), DescribePass(pass)});
  }
  const uint64_t files = report.output().files();
  return absl::StrFormat(
      "%s\n%s%sWrote %s%s in %.2f s%s.\n", FormatTable(Comparison(report.input(), report.output())),
      FormatTable(passes),
      absl::StrCat(passes.empty() ? "" : "\n", FormatLosses(report), FormatKept(report),
                   report.has_verification() ? FormatVerification(report.verification()) : "",
                   FormatTransfer(report)),
      Printable(output.native()), files > 1 ? " and " + Plural(files - 1, "data file") : "",
      seconds,
      report.job_id().empty() ? "" : ", as job " + Shorten(Printable(report.job_id()), 64));
}

}  // namespace onnxmill::cli
