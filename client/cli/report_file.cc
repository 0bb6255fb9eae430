#include "client/cli/report_file.h"

#include <algorithm>
#include <cerrno>
#include <iostream>
#include <system_error>
#include <vector>

#include "base/text.h"
#include "base/version.h"
#include "client/cli/terminal.h"
#include "files/model_files.h"

namespace onnxmill::cli {
namespace {

namespace fs = std::filesystem;

bool IsSamePlace(const fs::path& a, const fs::path& b) {
  std::error_code error;
  const auto resolved = [&](const fs::path& path) {
    return fs::weakly_canonical(fs::absolute(path, error), error);
  };
  return fs::equivalent(a, b, error) || (!resolved(a).empty() && resolved(a) == resolved(b));
}

std::vector<fs::path> FilesOfJob(const ConvertFlags& flags) {
  const std::string data_name =
      flags.data_name.empty() ? flags.output.filename().native() + ".data" : flags.data_name;
  std::vector<fs::path> files = {flags.input, flags.output, flags.output.parent_path() / data_name};
  // Only a file that exists can be one of the input's, and finding those takes a scan.
  if (StampOf(flags.report).ok()) {
    const auto inputs = FindModelFiles(flags.input, MissingData::kLeaveOut);
    for (const ModelFile& file : inputs.value_or(std::vector<ModelFile>())) {
      files.push_back(file.path);
    }
  }
  return files;
}

}  // namespace

absl::StatusOr<ReportFile> ReportFile::Open(const ConvertFlags& flags) {
  ReportFile report;
  report.path_ = flags.report;
  if (flags.report.empty() || report.is_stdout()) return report;
  if (std::ranges::any_of(FilesOfJob(flags),
                          [&](const fs::path& file) { return IsSamePlace(file, flags.report); })) {
    return Error(Reason::kBadUsage, "--report would overwrite ", Quote(flags.report.native()),
                 ", which is part of a model.\nGive it a file of its own.");
  }
  report.file_.open(flags.report);
  if (!report.file_) return FileError(errno, "write the report", flags.report.native());
  return report;
}

absl::Status ReportFile::Write(const v1::Report& report) {
  if (path_.empty()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const std::string json, ToJson(report));
  std::ostream& out = is_stdout() ? std::cout : file_;
  if (out << json << std::flush) return absl::OkStatus();
  return FileError(errno, "write the report", path_.native());
}

absl::Status ReportFile::Write(const absl::Status& error) {
  v1::Report report;
  report.set_version(Version());
  report.set_job_id(client::JobIdOf(error));
  report.mutable_error()->set_code(absl::StatusCodeToString(error.code()));
  report.mutable_error()->set_reason(ReasonName(error));
  report.mutable_error()->set_message(error.message());
  return Write(report);
}

}  // namespace onnxmill::cli
