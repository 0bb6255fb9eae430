#include "client/cli/convert_command.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <iostream>
#include <optional>
#include <utility>

#include "absl/strings/numbers.h"
#include "base/duration.h"
#include "base/size.h"
#include "base/text.h"
#include "client/cli/chain_flags.h"
#include "client/cli/checkpoint_folder.h"
#include "client/cli/piping.h"
#include "client/cli/progress_display.h"
#include "client/cli/raw_samples.h"
#include "client/cli/receipt.h"
#include "client/cli/report_file.h"
#include "client/cli/scoring.h"
#include "client/cli/summary.h"
#include "client/cli/tables.h"
#include "client/cli/terminal.h"
#include "files/folder_files.h"
#include "files/location.h"
#include "files/streams.h"

namespace onnxmill::cli {
namespace {

absl::StatusOr<v1::OutputSettings> ToLayout(const ConvertFlags& flags) {
  v1::OutputSettings layout;
  layout.set_external_data(flags.external_data);
  layout.set_data_name(flags.data_name);
  if (!flags.max_data_file.empty()) {
    const uint64_t bytes = ParseSize(flags.max_data_file).value_or(0);
    if (bytes == 0) {
      return Error(Reason::kBadUsage, "--max-data-file takes a size such as 500MB or 2GiB, not ",
                   Quote(flags.max_data_file), ".");
    }
    layout.set_max_data_file_bytes(bytes);
  }
  return layout;
}

// Its files are as the user has named them.
absl::StatusOr<client::Conversion> ToConversion(const ConvertFlags& flags, std::stop_token stop) {
  client::Conversion conversion = {.input = flags.input,
                                   .output = flags.output,
                                   .stop = std::move(stop),
                                   .samples = flags.trials.samples,
                                   .only = flags.only};
  ABSL_ASSIGN_OR_RETURN(conversion.variants, ToVariants(flags.variants));
  ABSL_ASSIGN_OR_RETURN(conversion.passes, ToChain(flags.passes, conversion.variants));
  const bool optimizes = !flags.optimize.name().empty();
  if (optimizes) *conversion.passes.Add() = flags.optimize;
  conversion.checksums = flags.checksums;
  if (flags.checksums && flags.report.empty()) {
    return Error(Reason::kBadUsage, "--checksums go into the report.\nAdd --report FILE.");
  }
  ABSL_ASSIGN_OR_RETURN(conversion.layout, ToLayout(flags));
  ABSL_ASSIGN_OR_RETURN(conversion.trials, ToTrials(flags.trials));
  conversion.no_verify = flags.no_verify;
  if (optimizes || flags.verify || flags.trials.verify.ByteSizeLong() > 0) {
    conversion.verify = flags.trials.verify;
    if (!flags.html.empty()) conversion.verify->set_explain(true);
    // It always returns a model, unless that would leave a limit of the user's unproven.
    if (optimizes && !conversion.verify->has_tolerance()) {
      conversion.verify->set_allow_unverified(true);
    }
  }
  if (flags.timeout_seconds > 0) {
    conversion.timeout =
        std::chrono::ceil<std::chrono::milliseconds>(FromSeconds(flags.timeout_seconds));
  }
  conversion.left_out = flags.trials.samples;
  conversion.left_out.insert(conversion.left_out.end(),
                             {flags.report, flags.html, flags.checkpoint_dir});
  return conversion;
}

absl::StatusOr<Request> ToRequest(const ConvertFlags& flags, const client::Conversion& conversion) {
  for (const std::filesystem::path& path : {flags.input, flags.output}) {
    if (path != "-" && !IsStream(path)) continue;
    return Error(Reason::kBadUsage,
                 "--if-changed and --print-key go by the versions of files, and ",
                 Quote(path.native()), " is a pipe.");
  }
  if (!flags.score.empty()) {
    return Error(Reason::kBadUsage,
                 "--if-changed and --print-key cannot tell whether the command of --score would "
                 "give the same scores.\nDrop them, or --score.");
  }
  return Request{JobOf(conversion),
                 flags.trials.preprocessor,
                 flags.connection.runtime,
                 {flags.trials.image_mean, flags.trials.image_std}};
}

absl::StatusOr<v1::Report> CarryOut(const ConvertFlags& flags, client::Conversion conversion,
                                    client::Converter& converter) {
  Piping piping(conversion.stop);
  ABSL_ASSIGN_OR_RETURN(conversion.output, piping.Output(flags.output));
  if (IsUrl(flags.input) && !flags.score.empty()) {
    return Error(Reason::kBadUsage,
                 "--score runs on this machine, and takes the model from its disk.\nCopy it here "
                 "first: onnxmill convert URL -o model.onnx");
  }
  if (IsFolder(flags.input) && (piping.has_stream_output() || !flags.score.empty())) {
    return Error(Reason::kBadUsage, flags.score.empty() ? "a pipe" : "--score",
                 " takes one model, and the input is a folder.\nName a model in it, and give the "
                 "folder as `preprocessor`.");
  }
  if (piping.has_stream_output()) {
    if (flags.external_data == v1::EXTERNAL_DATA_ALWAYS || !flags.data_name.empty() ||
        !flags.max_data_file.empty() || !conversion.variants.empty()) {
      return Error(Reason::kBadUsage, Quote(flags.output.native()),
                   " takes one file, and no data file or variant.\nName a file as the output.");
    }
    conversion.layout.set_external_data(v1::EXTERNAL_DATA_NEVER);
  }
  ABSL_ASSIGN_OR_RETURN(conversion.input, piping.Input(flags.input));
  ABSL_ASSIGN_OR_RETURN(const PreparedSamples samples,
                        PrepareSamples(flags.trials, conversion.input, conversion.stop));
  conversion.samples = samples.paths;

  ProgressDisplay display(flags.optimize.name().empty() ? "convert" : "optimize");
  if (!flags.quiet) conversion.on_progress = [&](const v1::Progress& now) { display.Show(now); };
  ABSL_ASSIGN_OR_RETURN(v1::Report report,
                        flags.score.empty() ? converter.Convert(conversion)
                                            : OptimizeByScore(converter, conversion, flags.score));
  ABSL_RETURN_IF_ERROR(piping.Deliver());
  display.Complete();
  return report;
}

absl::StatusOr<v1::Report> ConvertThrough(const ConnectionFlags& where, const ConvertFlags& flags,
                                          client::Conversion conversion) {
  ABSL_ASSIGN_OR_RETURN(const Connection connection, Connect(where));
  if (!flags.if_changed) return CarryOut(flags, std::move(conversion), *connection);
  ABSL_ASSIGN_OR_RETURN(const Request request, ToRequest(flags, conversion));
  return RunIfChanged(request, *connection, [&](std::vector<WrittenFile>& written) {
    conversion.written = &written;
    return CarryOut(flags, conversion, *connection);
  });
}

absl::StatusOr<v1::Report> Convert(const ConvertFlags& flags, std::stop_token stop) {
  ABSL_ASSIGN_OR_RETURN(client::Conversion conversion, ToConversion(flags, std::move(stop)));
  ConnectionFlags where = flags.connection;
  if (flags.checkpoint_dir.empty()) return ConvertThrough(where, flags, std::move(conversion));
  if (!where.server.address.empty()) {
    return Error(Reason::kBadUsage,
                 "--checkpoint-dir is for a local job, and a server keeps nothing.\nDrop --server, "
                 "or ONNXMILL_SERVER.");
  }
  ABSL_ASSIGN_OR_RETURN(const worker::v1::Checkpoint checkpoint,
                        OpenCheckpoint(flags.checkpoint_dir, flags.output));
  where.checkpoint = checkpoint;
  absl::StatusOr<v1::Report> report = ConvertThrough(where, flags, std::move(conversion));
  // After these, the same command would only come to the same end.
  const bool is_over = report.ok() || HasReason(report.status(), Reason::kOutputsDiffer) ||
                       HasReason(report.status(), Reason::kNotVerified) ||
                       HasReason(report.status(), Reason::kCannotConvert);
  const absl::Status removed =
      is_over ? RemoveFilesBeginningWith(checkpoint.prefix()) : absl::OkStatus();
  if (report.ok() && !removed.ok()) report->add_warnings(removed.message());
  return report;
}

absl::Status PrintKey(const ConvertFlags& flags, std::stop_token stop) {
  ABSL_ASSIGN_OR_RETURN(const client::Conversion conversion, ToConversion(flags, std::move(stop)));
  ABSL_ASSIGN_OR_RETURN(const Connection connection, Connect(flags.connection));
  ABSL_ASSIGN_OR_RETURN(const Request request, ToRequest(flags, conversion));
  ABSL_ASSIGN_OR_RETURN(const std::string key, KeyOf(request, *connection));
  if (!key.empty()) return Print(key + "\n");
  return Error(
      Reason::kStoreRefused,
      "the server of an input sends no ETag and no Last-Modified, so the request has no key.");
}

JobPaths PathsOf(const ConvertFlags& flags) {
  v1::OutputSettings own;
  own.set_base_name(flags.output.filename().native());
  own.set_data_name(flags.data_name.empty() ? own.base_name() + ".data" : flags.data_name);
  std::vector<v1::OutputSettings> results = {own};
  Variants in_chains;
  for (const std::string& chain : flags.passes) {
    // A pipe can be read only once.
    if (!IsStream(ChainFileName(chain).value_or(""))) ToChain({&chain, 1}, in_chains).IgnoreError();
  }
  for (const v1::Variant& it : in_chains) results.push_back(SettingsOfVariant(own, it.name()));
  std::vector<std::string_view> chains(flags.passes.begin(), flags.passes.end());
  for (const std::string_view text : flags.variants) {
    const std::optional<VariantText> variant = SplitVariant(text);
    if (!variant) continue;
    results.push_back(SettingsOfVariant(own, variant->name));
    chains.push_back(variant->chain);
  }
  JobPaths paths = {{flags.input}, flags.trials.samples};
  for (const v1::OutputSettings& result : results) {
    paths.others.push_back(flags.output.parent_path() / result.base_name());
    paths.others.push_back(flags.output.parent_path() / result.data_name());
    // Of the data files after the first, only those matter that a report could be named like.
    for (const std::string& report : {flags.report.native(), flags.html.native()}) {
      size_t index = 0;
      if (!absl::SimpleAtoi(report.substr(report.rfind('_') + 1), &index)) continue;
      paths.others.push_back(flags.output.parent_path() / DataFileName(result.data_name(), index));
    }
  }
  for (const std::string_view chain : chains) {
    if (const auto name = ChainFileName(chain)) paths.others.emplace_back(*name);
  }
  return paths;
}

}  // namespace

absl::Status RunConvert(const ConvertFlags& flags, std::stop_token stop) {
  if (flags.prints_key) return PrintKey(flags, std::move(stop));
  const auto start = Clock::now();
  if (std::ranges::count_if(std::array{flags.output, flags.report, flags.html}, IsStdout) > 1) {
    return Error(Reason::kBadUsage, "only one of the model, --report and --html can go to stdout.");
  }
  JobPaths paths = PathsOf(flags);
  ABSL_ASSIGN_OR_RETURN(ReportFile json, ReportFile::Open("--report", flags.report, paths));
  paths.others.push_back(flags.report);
  absl::StatusOr<ReportFile> page = ReportFile::Open("--html", flags.html, paths);
  const absl::StatusOr<v1::Report> result =
      page.ok() ? Convert(flags, std::move(stop)) : page.status();
  const v1::Report report = result.ok() ? *result : ReportOfFailure(result.status());

  const bool has_summary = (report.has_output() || !report.models().empty()) && !flags.quiet &&
                           !IsStdout(flags.report) && !IsStdout(flags.html);
  // The summary ends with the caveat.
  const std::string& caveat = LeastProven(report).verification().caveat();
  for (const std::string& warning : WarningsOf(report)) {
    if (!has_summary || !report.ok() || caveat.empty() || !warning.ends_with(caveat)) {
      PrintWarning(warning);
    }
  }
  absl::Status written = json.WriteJson(report);
  if (has_summary) {
    // The model is written, whether or not anybody reads this.
    (IsStdout(flags.output) ? std::cerr : std::cout)
        << FormatSummary(report, flags.output, SecondsSince(start),
                         flags.verbose || flags.trials.verify.explain())
        << std::flush;
  }
  if (page.ok()) written.Update(page->WriteHtml(report, flags.input, flags.output));
  if (result.ok()) return written;
  if (!written.ok()) PrintWarning(written.message());
  return result.status();
}

absl::Status ReportFailure(const ConvertFlags& flags, const absl::Status& error) {
  ABSL_ASSIGN_OR_RETURN(ReportFile json,
                        ReportFile::Open("--report", flags.report, PathsOf(flags)));
  return json.WriteJson(ReportOfFailure(error));
}

}  // namespace onnxmill::cli
