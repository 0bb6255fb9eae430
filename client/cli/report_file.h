#pragma once

#include <filesystem>
#include <fstream>

#include "base/error.h"
#include "client/cli/convert_command.h"

namespace onnxmill::cli {

// Where --report goes: a file, stdout for "-", or nowhere.
class ReportFile {
 public:
  // Opens it before the job, so that a wrong path costs no work. Refuses a path that is one of the
  // input's or the output's files.
  static absl::StatusOr<ReportFile> Open(const ConvertFlags& flags);

  bool is_stdout() const { return path_ == "-"; }

  absl::Status Write(const v1::Report& report);
  absl::Status Write(const absl::Status& error);

 private:
  std::filesystem::path path_;
  std::ofstream file_;
};

}  // namespace onnxmill::cli
