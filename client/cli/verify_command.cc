#include "client/cli/verify_command.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/text.h"
#include "client/cli/piping.h"
#include "client/cli/progress_display.h"
#include "client/cli/raw_samples.h"
#include "client/cli/report_file.h"
#include "client/cli/summary.h"
#include "client/cli/terminal.h"
#include "client/cli/usage_advice.h"
#include "protocol/verification.h"

namespace onnxmill::cli {

absl::StatusOr<v1::Trials> ToTrials(const TrialFlags& flags) {
  for (const std::filesystem::path& sample : flags.samples) {
    ABSL_RETURN_IF_ERROR(CheckSchemeIsKnown(sample));
  }
  v1::Trials trials;
  trials.set_seed(flags.seed);
  trials.set_run_memory_bytes(flags.run_memory);
  for (const std::string_view text : flags.dims) {
    const size_t split = text.rfind('=');
    int64_t size = 0;
    if (split == std::string_view::npos || !absl::SimpleAtoi(text.substr(split + 1), &size) ||
        !IsUtf8(text)) {
      return Error(Reason::kBadUsage, "--dim takes NAME=N, such as batch_size=2, not ", Quote(text),
                   ".", ShapeAdvice(text));
    }
    (*trials.mutable_dims())[absl::StripAsciiWhitespace(text.substr(0, split))] = size;
  }
  return trials;
}

namespace {

absl::StatusOr<v1::Report> CompareFiles(const VerifyFlags& flags, const std::stop_token& stop) {
  client::Examination examination = {
      .verify = flags.trials.verify, .stop = stop, .only = flags.only};
  ABSL_ASSIGN_OR_RETURN(examination.trials, ToTrials(flags.trials));
  if (!flags.html.empty()) examination.verify.set_explain(true);
  ABSL_ASSIGN_OR_RETURN(const Connection connection, Connect(flags.connection));
  Piping piping(stop);
  ABSL_ASSIGN_OR_RETURN(examination.model, piping.Input(flags.first));
  ABSL_ASSIGN_OR_RETURN(examination.other, piping.Input(flags.second));
  ABSL_ASSIGN_OR_RETURN(const PreparedSamples samples,
                        PrepareSamples(flags.trials, examination.model, stop));
  examination.samples = samples.paths;
  ProgressDisplay display("verify");
  examination.on_progress = [&](const v1::Progress& now) { display.Show(now); };
  ABSL_ASSIGN_OR_RETURN(v1::Report report, connection->Compare(examination));
  display.Complete();
  return report;
}

}  // namespace

absl::Status RunVerify(const VerifyFlags& flags, const std::stop_token& stop) {
  ABSL_ASSIGN_OR_RETURN(ReportFile page, ReportFile::Open("--html", flags.html,
                                                          {.models = {flags.first, flags.second},
                                                           .samples = flags.trials.samples}));
  const absl::StatusOr<v1::Report> report = CompareFiles(flags, stop);
  ABSL_RETURN_IF_ERROR(page.WriteHtml(report.ok() ? *report : ReportOfFailure(report.status()),
                                      flags.first, flags.second));
  ABSL_RETURN_IF_ERROR(report.status());

  const bool is_a_folder = !report->models().empty();
  const v1::Verification& verification = report->verification();
  for (const std::string& warning : is_a_folder ? report->warnings() : verification.warnings()) {
    PrintWarning(warning);
  }
  absl::StatusOr<std::string> text =
      is_a_folder ? FormatComparisons(*report) : FormatVerification(verification);
  if (flags.json) text = is_a_folder ? ToJson(*report) : ToJson(verification);
  ABSL_RETURN_IF_ERROR(text.status());
  if (!page.is_stdout()) ABSL_RETURN_IF_ERROR(Print(*text));
  return CheckVerdicts(*report, flags.trials.verify);
}

}  // namespace onnxmill::cli
