#pragma once

#include <filesystem>
#include <stop_token>
#include <string>
#include <vector>

#include "base/error.h"

namespace onnxmill::cli {

struct ProgramEnd {
  int status;  // As waitpid gives it.
  // The last few lines of each.
  std::string printed;
  std::string complained;
};

// Runs the program at `words[0]` with no input, and waits. Its output waits in `folder`.
absl::StatusOr<ProgramEnd> RunProgram(std::vector<std::string> words,
                                      const std::filesystem::path& folder,
                                      const std::stop_token& stop);

}  // namespace onnxmill::cli
