#pragma once

#include <filesystem>
#include <fstream>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "onnxmill/v1/report.pb.h"

namespace onnxmill::cli {

// What a report must not overwrite.
struct JobPaths {
  std::vector<std::filesystem::path> models;  // With their data files.
  std::vector<std::filesystem::path> samples;
  std::vector<std::filesystem::path> others;
};

// Where --report or --html goes: a file, stdout for "-", or nowhere.
class ReportFile {
 public:
  // Opens it before the job, so that a wrong path costs no work.
  static absl::StatusOr<ReportFile> Open(std::string_view flag, const std::filesystem::path& path,
                                         const JobPaths& job);

  bool is_stdout() const { return path_ == "-"; }

  absl::Status WriteJson(const v1::Report& report);
  absl::Status WriteHtml(const v1::Report& report, const std::filesystem::path& before,
                         const std::filesystem::path& after);

 private:
  absl::Status Write(std::string_view text);

  std::filesystem::path path_;
  std::ofstream file_;
};

// The error, with whatever the job had found by then.
v1::Report ReportOfFailure(const absl::Status& error);

}  // namespace onnxmill::cli
