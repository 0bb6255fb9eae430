#pragma once

#include <filesystem>
#include <stop_token>
#include <string>
#include <vector>

#include "base/error.h"
#include "client/cli/connection.h"
#include "client/cli/verify_command.h"

namespace onnxmill::cli {

struct ConvertFlags {
  std::filesystem::path input;
  std::filesystem::path output;
  std::vector<std::string> passes;
  std::vector<std::string> variants;
  std::vector<std::string> only;
  v1::Pass optimize;  // Only the command of that name gives it its name.
  std::string score;
  v1::ExternalData external_data = v1::EXTERNAL_DATA_AUTO;
  std::string data_name;
  std::string max_data_file;
  std::filesystem::path report;
  std::filesystem::path html;
  double timeout_seconds = 0;
  bool quiet = false;
  bool verbose = false;
  bool verify = false;
  bool no_verify = false;
  bool checksums = false;
  bool if_changed = false;
  std::filesystem::path checkpoint_dir;
  bool prints_key = false;
  TrialFlags trials;
  ConnectionFlags connection;
};

// Writes the report, if one is asked for, however the job ends.
absl::Status RunConvert(const ConvertFlags& flags, std::stop_token stop);

// For a command line that was refused before RunConvert.
absl::Status ReportFailure(const ConvertFlags& flags, const absl::Status& error);

}  // namespace onnxmill::cli
