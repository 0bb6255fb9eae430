#include "client/cli/summary.h"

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

}  // namespace

std::string FormatSummary(const v1::Report& report, const std::filesystem::path& output,
                          double seconds) {
  Rows passes;
  for (const v1::PassReport& pass : report.passes()) {
    passes.push_back({Printable(pass.name()), DescribePass(pass)});
  }
  const uint64_t files = report.output().files();
  return absl::StrFormat(
      "%s\n%s%sWrote %s%s in %.2f s%s.\n", FormatTable(Comparison(report.input(), report.output())),
      FormatTable(passes), passes.empty() ? "" : "\n", Printable(output.native()),
      files > 1 ? " and " + Plural(files - 1, "data file") : "", seconds,
      report.job_id().empty() ? "" : ", as job " + Shorten(Printable(report.job_id()), 64));
}

}  // namespace onnxmill::cli
