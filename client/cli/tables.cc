#include "client/cli/tables.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <map>
#include <ranges>
#include <set>
#include <tuple>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/size.h"
#include "base/text.h"
#include "protocol/variants.h"

namespace onnxmill::cli {
namespace {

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

std::string Remark(v1::Verdict verdict) {
  if (verdict == v1::VERDICT_DIFFERS) return "differs";
  return verdict == v1::VERDICT_NOT_VERIFIED ? "not verified" : "";
}

std::tuple<bool, double, double> Goodness(const v1::OutputComparison& it) {
  return {it.verdict() == v1::VERDICT_PASSED, -it.rms_error() - it.mismatch(), -it.max_rel_error()};
}

// A cache that passes has larger errors than the outputs that people look at.
bool IsMain(const v1::OutputComparison& it) {
  return it.decides() && (it.fed_to().empty() || it.verdict() != v1::VERDICT_PASSED);
}

std::string SizeShare(const v1::ModelSummary& before, const v1::ModelSummary& after) {
  return absl::StrFormat(
      "%.1f%%", 100.0 * static_cast<double>(after.bytes()) / static_cast<double>(before.bytes()));
}

std::vector<std::string> OutputRow(const v1::OutputComparison& it, std::string_view suffix) {
  const auto figure = [](bool is_there, double value) {
    return is_there ? absl::StrFormat("%.2g", value) : "";
  };
  const auto share = [](bool is_there, double value) {
    return is_there ? absl::StrFormat("%.4g%%", 100 * value) : "";
  };
  return {absl::StrCat(Shorten(Printable(it.name()), 40), suffix),
          figure(it.has_cosine(), it.max_abs_error()),
          figure(it.has_cosine() && !it.has_kl(), it.max_rel_error()),
          figure(it.has_rms_error(), it.rms_error()),
          it.has_cosine() ? absl::StrFormat("%.7f", it.cosine()) : "",
          share(it.has_mismatch(), it.mismatch()),
          figure(it.has_kl(), it.kl()),
          share(it.has_kl(), it.agreement()),
          share(it.has_confident_agreement(), it.confident_agreement()),
          Remark(it.verdict())};
}

void DropEmptyColumns(Rows& rows) {
  for (size_t column = rows.front().size(); column-- > 1;) {
    if (std::any_of(rows.begin() + 1, rows.end(),
                    [&](const auto& row) { return !row[column].empty(); })) {
      continue;
    }
    for (std::vector<std::string>& row : rows) {
      row.erase(row.begin() + static_cast<ptrdiff_t>(column));
    }
  }
}

}  // namespace

std::string Milliseconds(double seconds) {
  return seconds < 0.1 ? absl::StrFormat("%.3g ms", 1000 * seconds)
                       : absl::StrFormat("%.0f ms", 1000 * seconds);
}

Rows SizeRows(const v1::ModelSummary& before, const v1::ModelSummary& after) {
  Rows rows = {
      {"", "before", "after"},
      {"size", FormatSize(before.bytes()), FormatSize(after.bytes()), SizeShare(before, after)}};

  if (before.bytes_added_on_loading() + after.bytes_added_on_loading() > 0) {
    rows.push_back({"once loaded", FormatSize(before.bytes() + before.bytes_added_on_loading()),
                    FormatSize(after.bytes() + after.bytes_added_on_loading())});
  }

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

Rows OperatorRows(const v1::ModelSummary& before, const v1::ModelSummary& after) {
  std::map<std::string, std::pair<uint64_t, uint64_t>> counts;
  for (const auto& [name, count] : before.operators()) counts[name].first = count;
  for (const auto& [name, count] : after.operators()) counts[name].second = count;
  Rows rows = {{"operator", "before", "after"}};
  for (const bool has_changed : {true, false}) {
    for (const auto& [name, count] : counts) {
      if ((count.first != count.second) != has_changed) continue;
      rows.push_back({Printable(name), absl::StrCat(count.first), absl::StrCat(count.second)});
    }
  }
  return rows;
}

Rows PassRows(const v1::Report& report) {
  Rows rows;
  for (const v1::PassReport& pass : report.passes()) {
    rows.push_back({Printable(pass.name()), DescribePass(pass)});
  }
  return rows;
}

Rows OutputRows(const v1::Verification& verification, size_t count) {
  const bool is_cut = std::cmp_greater(verification.outputs_size(), count);
  Rows rows = {
      {is_cut ? absl::StrCat("worst of ", verification.outputs_size(), " outputs") : "output",
       "abs. error", "rel. error", "RMS error", "cosine", "mismatch", "KL", "top class",
       "confident", ""}};
  const auto add = [&](const auto& outputs, bool are_main, std::string_view suffix) {
    size_t added = 0;
    for (const v1::OutputComparison* output : Lowest(outputs, outputs.size(), Goodness)) {
      if (IsMain(*output) == are_main && added++ < count) {
        rows.push_back(OutputRow(*output, output->decides() ? suffix : ", not deciding"));
      }
    }
  };
  add(verification.outputs(), true, "");
  add(verification.emulated_outputs(), true, ", in real 16 bits");
  add(verification.optimized_outputs(), true, ", optimized");
  add(verification.second_step_outputs(), true, ", second step");
  add(verification.outputs(), false, "");
  DropEmptyColumns(rows);
  return rows;
}

Rows LimitRows(const v1::Verification& verification, size_t count) {
  Rows rows = {{"output", "figure", "is", "limit", ""}};
  const auto& outputs = verification.optimized_outputs().empty() ? verification.outputs()
                                                                 : verification.optimized_outputs();
  for (const v1::OutputComparison& it : outputs | std::views::take(count)) {
    const auto add = [&](bool applies, std::string_view figure, double value, double limit,
                         bool is_least = false) {
      if (!applies || !IsMain(it)) return;
      rows.push_back({Printable(it.name()), std::string(figure), absl::StrFormat("%.4g", value),
                      absl::StrFormat("%s %.4g", is_least ? "at least" : "at most", limit),
                      (is_least ? value >= limit : value <= limit) ? "met" : "missed"});
    };
    const v1::Tolerance& to = it.tolerance();
    add(to.has_min_agreement() && it.has_agreement(), "top class", it.agreement(),
        to.min_agreement(), true);
    add(to.has_min_confident_agreement() && it.has_confident_agreement(), "confident",
        it.confident_agreement(), to.min_confident_agreement(), true);
    add(to.has_min_cosine() && it.has_cosine(), "cosine", it.cosine(), to.min_cosine(), true);
    add(to.has_max_kl() && it.has_kl(), "KL", it.kl(), to.max_kl());
    add(to.has_max_rms_error() && it.has_cosine(), "RMS error", it.rms_error(), to.max_rms_error());
    add(to.has_max_error() && it.has_cosine(), "rel. error", it.max_rel_error(), to.max_error());
    add(to.has_max_mismatch() && it.has_mismatch(), "mismatch", it.mismatch(), to.max_mismatch());
    for (const v1::TaskFigure& figure : it.task_figures()) {
      const std::string name = absl::AsciiStrToLower(v1::Measure_Name(figure.measure()));
      add(figure.has_limit(), absl::StrReplaceAll(name, {{"measure_", ""}, {"_", " "}}),
          figure.value(), figure.limit());
    }
  }
  return rows;
}

Rows LayerRows(const v1::Verification& verification, size_t count) {
  const auto innocence = [](const v1::LayerError& it) {
    return std::pair(!it.suspect(), -it.growth());
  };
  const std::vector<const v1::LayerError*> worst = Lowest(verification.layers(), count, innocence);
  Rows rows = {{"error", "growth", "operator", "node where the error grows"}};
  for (const v1::LayerError& layer : verification.layers()) {
    if (layer.growth() == 0 || std::ranges::count(worst, &layer) == 0) continue;
    rows.push_back({absl::StrFormat("%.2g", layer.error()),
                    absl::StrFormat("+%.2g", layer.growth()), Printable(layer.op_type()),
                    Printable(layer.node())});
  }
  return rows;
}

std::vector<const v1::Report*> ResultsOf(const v1::Report& report) {
  std::vector<const v1::Report*> results = {&report};
  for (const v1::Report& variant : report.variants()) results.push_back(&variant);
  return results;
}

const v1::Report& LeastProven(const v1::Report& report) {
  std::vector<const v1::Report*> results = ResultsOf(report);
  for (const auto* parts : {&report.models(), &report.pairs()}) {
    for (const v1::Report& part : *parts) results.push_back(&LeastProven(part));
  }
  return *std::ranges::min(results, {}, [](const v1::Report* result) {
    const v1::Verification& it = result->verification();
    return std::tuple(!result->has_verification(), it.verdict() != v1::VERDICT_DIFFERS,
                      it.verdict() == v1::VERDICT_PASSED,
                      it.standard() != v1::STANDARD_GROSS_ERRORS,
                      it.standard() == v1::STANDARD_LOSSLESS);
  });
}

const v1::OutputComparison* WorstOutput(const v1::Verification& verification) {
  const v1::OutputComparison* worst = nullptr;
  for (const auto* run : {&verification.outputs(), &verification.emulated_outputs(),
                          &verification.optimized_outputs(), &verification.second_step_outputs()}) {
    for (const v1::OutputComparison& it : *run) {
      if (IsMain(it) && (worst == nullptr || Goodness(it) < Goodness(*worst))) worst = &it;
    }
  }
  return worst;
}

Rows VariantRows(const v1::Report& report, std::string_view output) {
  const v1::Verification& first = report.verification();
  Rows rows = {{"model", "size", "share", "RMS error", "cosine", "top class", "one run", ""},
               {"the input", FormatSize(report.input().bytes()), "", "", "", "",
                first.has_original_seconds() ? Milliseconds(first.original_seconds()) : "", ""}};
  v1::OutputSettings names;
  names.set_base_name(output);
  for (const v1::Report* result : ResultsOf(report)) {
    const v1::Verification& verification = result->verification();
    const v1::OutputComparison* found = WorstOutput(verification);
    const v1::OutputComparison& worst =
        found != nullptr ? *found : v1::OutputComparison::default_instance();
    rows.push_back(
        {Printable(result == &report ? output
                                     : SettingsOfVariant(names, result->variant()).base_name()),
         FormatSize(result->output().bytes()), SizeShare(report.input(), result->output()),
         worst.has_rms_error() ? absl::StrFormat("%.2g", worst.rms_error()) : "",
         worst.has_cosine() ? absl::StrFormat("%.5f", worst.cosine()) : "",
         worst.has_agreement() ? absl::StrFormat("%.4g%%", 100 * worst.agreement()) : "",
         verification.has_converted_seconds() ? Milliseconds(verification.converted_seconds()) : "",
         Remark(verification.verdict())});
  }
  DropEmptyColumns(rows);
  return rows;
}

std::vector<std::string> RunSentences(const v1::Verification& verification) {
  std::vector<std::string> sentences;
  if (!verification.overflows().empty()) {
    sentences.push_back(absl::StrFormat("float16 overflows in %s, first in %s.",
                                        Plural(verification.overflows_size(), "node"),
                                        Printable(verification.overflows(0).node())));
  }
  if (verification.has_integer_kernels()) {
    sentences.push_back(
        absl::StrCat("ONNX Runtime ran ", Plural(verification.integer_kernels(), "integer kernel"),
                     " for ", Plural(verification.quantized_layers(), "quantized layer"), "."));
  }
  if (verification.has_converted_seconds() && verification.original_seconds() > 0) {
    sentences.push_back(
        absl::StrFormat("One run takes %s of CPU time, %.2f (%.2f to %.2f) of the original's %s.",
                        Milliseconds(verification.converted_seconds()),
                        verification.converted_seconds() / verification.original_seconds(),
                        verification.least_time_ratio(), verification.greatest_time_ratio(),
                        Milliseconds(verification.original_seconds())));
  }
  if (verification.samples() == 0) return sentences;
  const bool is_proven = verification.verdict() == v1::VERDICT_PASSED &&
                         verification.standard() != v1::STANDARD_GROSS_ERRORS;
  const std::map<std::string, int64_t> dims(verification.dims().begin(), verification.dims().end());
  std::string_view noun = verification.is_on_own_text() ? "text" : "sample";
  if (verification.standard() == v1::STANDARD_GROSS_ERRORS || !dims.empty()) {
    noun = "made-up sample";
  }
  sentences.push_back(absl::StrCat(
      is_proven ? "Verified on " : "Ran on ", Plural(verification.samples(), noun),
      verification.is_on_own_text() ? " that the original wrote" : "",
      verification.is_on_calibration_samples() ? " that the chain was tuned or calibrated on" : "",
      dims.empty() ? "" : " with ",
      Shorten(Printable(absl::StrJoin(dims, ", ", absl::PairFormatter("="))), 300),
      verification.has_samples_in_a_batch()
          ? absl::StrCat(", ", verification.samples_in_a_batch(), " at a time against single runs")
          : "",
      verification.pieces() > 1 ? ", in " + Plural(verification.pieces(), "piece") : "",
      ", by ONNX Runtime ", Printable(verification.runtime_version()), "."));
  return sentences;
}

}  // namespace onnxmill::cli
