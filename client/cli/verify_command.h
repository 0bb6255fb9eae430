#pragma once

#include <filesystem>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/error.h"
#include "client/cli/connection.h"
#include "onnxmill/v1/verification.pb.h"

namespace onnxmill::cli {

// The flags that say what models are run on, and how far they may differ.
struct TrialFlags {
  std::vector<std::filesystem::path> samples;
  std::vector<std::string> dims;
  uint64_t seed = 0;
  uint64_t run_memory = 0;
  v1::Verify verify;
  // For photos, text and sound.
  std::filesystem::path preprocessor;
  std::string image_mean;
  std::string image_std;
};

absl::StatusOr<v1::Trials> ToTrials(const TrialFlags& flags);

struct VerifyFlags {
  std::filesystem::path first;
  std::filesystem::path second;
  TrialFlags trials;
  std::filesystem::path html;
  ConnectionFlags connection;
  bool json = false;
  std::vector<std::string> only;
};

absl::Status RunVerify(const VerifyFlags& flags, const std::stop_token& stop);

}  // namespace onnxmill::cli
