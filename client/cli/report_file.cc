#include "client/cli/report_file.h"

#include <algorithm>
#include <cerrno>
#include <iostream>
#include <system_error>
#include <vector>

#include "absl/strings/match.h"
#include "base/text.h"
#include "base/version.h"
#include "client/cli/page.h"
#include "client/cli/terminal.h"
#include "client/client.h"
#include "client/sample_files.h"
#include "files/folder_files.h"
#include "files/model_files.h"
#include "files/store.h"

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

std::vector<fs::path> FilesOfJob(JobPaths job, const fs::path& report) {
  // What is in a store is not on the report's disk.
  std::erase_if(job.models, IsUrl);
  std::erase_if(job.samples, IsUrl);
  std::vector<fs::path> paths = job.others;
  std::ranges::copy(job.models, std::back_inserter(paths));
  // Only a file that exists can be one of the others, and finding those takes a scan.
  if (!StampOf(report).ok()) return paths;
  const auto add = [&](const absl::StatusOr<std::vector<ModelFile>>& files) {
    if (files.ok()) std::ranges::transform(*files, std::back_inserter(paths), &ModelFile::path);
  };
  for (const fs::path& model : job.models) add(FindModelFiles(model, MissingData::kLeaveOut));
  add(client::FindSampleFiles(job.samples));
  std::ranges::copy(job.samples, std::back_inserter(paths));
  // An earlier report in a folder is no part of it.
  const auto is_a_report = [](const fs::path& it) {
    return it.extension() == ".html" || absl::StrContains(it.filename().native(), "report");
  };
  for (const fs::path& folder : job.models) {
    for (const fs::path& file : FindFolderFiles(folder).value_or(std::vector<fs::path>())) {
      if (!is_a_report(file)) paths.push_back(folder / file);
    }
  }
  return paths;
}

}  // namespace

absl::StatusOr<ReportFile> ReportFile::Open(std::string_view flag, const fs::path& path,
                                            const JobPaths& job) {
  ReportFile report;
  report.path_ = path;
  if (path.empty() || report.is_stdout()) return report;
  if (IsUrl(path)) {
    return Error(Reason::kBadUsage, flag,
                 " takes a file on this machine, or - for stdout, and no URL.");
  }
  if (std::ranges::any_of(FilesOfJob(job, path),
                          [&](const fs::path& file) { return IsSamePlace(file, path); })) {
    return Error(
        Reason::kBadUsage, flag, " would overwrite ", Quote(path.native()),
        ", which is part of a model, a sample, a chain or a report.\nGive it a file of its own.");
  }
  report.file_.open(path);
  if (!report.file_) return FileError(errno, "write the report", path.native());
  return report;
}

absl::Status ReportFile::WriteJson(const v1::Report& report) {
  if (path_.empty()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const std::string json, ToJson(report));
  return Write(json);
}

absl::Status ReportFile::WriteHtml(const v1::Report& report, const fs::path& before,
                                   const fs::path& after) {
  return path_.empty() ? absl::OkStatus()
                       : Write(FormatPage(report, before.native(), after.native()));
}

absl::Status ReportFile::Write(std::string_view text) {
  std::ostream& out = is_stdout() ? std::cout : file_;
  if (out << text << std::flush) return absl::OkStatus();
  return FileError(errno, "write the report", path_.native());
}

v1::Report ReportOfFailure(const absl::Status& error) {
  v1::Report report = ReportOf(error).value_or(v1::Report());
  report.set_ok(false);
  if (report.version().empty()) {
    report.set_version(Version());
    report.set_commit(BuildCommit());
  }
  report.set_job_id(client::JobIdOf(error));
  report.mutable_error()->set_code(absl::StatusCodeToString(error.code()));
  report.mutable_error()->set_reason(ReasonName(error));
  report.mutable_error()->set_message(error.message());
  return report;
}

}  // namespace onnxmill::cli
