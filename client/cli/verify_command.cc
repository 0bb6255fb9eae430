#include "client/cli/verify_command.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/text.h"
#include "client/cli/local_converter.h"
#include "client/cli/piping.h"
#include "client/cli/progress_display.h"
#include "client/cli/report_file.h"
#include "client/cli/summary.h"
#include "client/cli/terminal.h"
#include "client/sample_files.h"
#include "protocol/input_files.h"
#include "protocol/verification.h"

namespace onnxmill::cli {

absl::StatusOr<v1::Trials> ToTrials(const TrialFlags& flags) {
  if (!flags.dims.empty() && !flags.samples.empty()) {
    return Error(Reason::kBadUsage,
                 "--dim is for made-up inputs, and --samples have their own sizes.");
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
                   ".");
    }
    (*trials.mutable_dims())[absl::StripAsciiWhitespace(text.substr(0, split))] = size;
  }
  return trials;
}

namespace {

absl::StatusOr<v1::Report> CompareFiles(const VerifyFlags& flags, const std::stop_token& stop) {
  worker::v1::Job job;
  ABSL_ASSIGN_OR_RETURN(*job.mutable_trials(), ToTrials(flags.trials));
  *job.mutable_verify() = flags.trials.verify;
  if (!flags.html.empty()) job.mutable_verify()->set_explain(true);
  job.set_threads(flags.threads);
  Piping piping(stop);
  for (const auto& [path, files] : {std::pair(&flags.first, job.mutable_inputs()),
                                    std::pair(&flags.second, job.mutable_other())}) {
    ABSL_ASSIGN_OR_RETURN(const std::filesystem::path model, piping.Input(*path));
    ABSL_ASSIGN_OR_RETURN(const std::vector<ModelFile> found, FindModelFiles(model));
    *files = AsInputFiles(found);
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<ModelFile> samples,
                        client::FindSampleFiles(flags.trials.samples));
  *job.mutable_samples() = AsInputFiles(samples);
  ProgressDisplay display("verify");
  ABSL_ASSIGN_OR_RETURN(
      worker::v1::JobResult result,
      RunWithoutOutput(std::move(job), stop, [&](const v1::Progress& now) { display.Show(now); }));
  display.Complete();
  if (const auto warning = client::WarningAboutSamples(flags.trials.samples)) {
    result.mutable_report()->mutable_verification()->add_warnings(*warning);
  }
  return std::move(*result.mutable_report());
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

  const v1::Verification& verification = report->verification();
  for (const std::string& warning : verification.warnings()) PrintWarning(warning);
  ABSL_ASSIGN_OR_RETURN(const std::string text,
                        flags.json ? ToJson(verification) : FormatVerification(verification));
  if (!page.is_stdout()) ABSL_RETURN_IF_ERROR(Print(text));
  ABSL_RETURN_IF_ERROR(CheckVerdict(verification, flags.trials.verify));
  if (verification.verdict() != v1::VERDICT_PASSED) {
    PrintWarning("not verified: " + verification.reason());
  }
  return absl::OkStatus();
}

}  // namespace onnxmill::cli
