#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <stop_token>
#include <vector>

#include "base/error.h"
#include "onnxmill/v1/capabilities.pb.h"
#include "onnxmill/v1/job.pb.h"
#include "onnxmill/v1/report.pb.h"
#include "onnxmill/v1/verification.pb.h"
#include "protocol/chain_parser.h"
#include "protocol/failed_report.h"  // IWYU pragma: export
#include "protocol/variants.h"

namespace onnxmill::client {

// A job, in terms of the caller's own files.
struct Conversion {
  // The model file. Its data files are found from it.
  std::filesystem::path input;
  // The model file to write. Data files go beside it.
  std::filesystem::path output;
  // See ParseChain. Without passes, the job is a checked copy.
  Chain passes;
  // The layout of the output. Its base_name is taken from `output`.
  v1::OutputSettings layout;

  // Called on the caller's thread.
  std::function<void(const v1::Progress&)> on_progress = [](const v1::Progress&) {};
  // A stop request, from any thread, cancels the job.
  std::stop_token stop;
  // For the whole job, waiting and transfers included.
  std::optional<std::chrono::milliseconds> timeout;

  // With it, the output is written only if it computes what the input does.
  std::optional<v1::Verify> verify;
  // What to verify and calibrate on. FindSampleFiles says what each path may be.
  std::vector<std::filesystem::path> samples;
  // How models are run, and how inputs are made up without samples.
  v1::Trials trials;

  // Further results, which go beside `output`. All appear, or none.
  Variants variants;
  // Whether the report is to have the SHA-256 of each file.
  bool checksums = false;
};

// How a job ends after a stop request, and after its timeout.
inline absl::Status Cancelled() {
  return Error(Reason::kCancelled, "cancelled. Nothing was written.");
}
inline absl::Status TimedOut() {
  return Error(Reason::kTimeout, "the job ran out of time.\nAllow it a longer timeout.");
}

// Something that runs jobs. An error's reason is ReasonName(status), and after a failed
// verification ReportOf(status) has the figures.
class Converter {
 public:
  Converter() = default;
  Converter(const Converter&) = delete;
  Converter& operator=(const Converter&) = delete;
  virtual ~Converter() = default;

  // Blocks until the job ends. The output appears whole or not at all: after an error, the input
  // and any earlier output are as they were.
  virtual absl::StatusOr<v1::Report> Convert(const Conversion& conversion) = 0;

  virtual absl::StatusOr<v1::Capabilities> GetCapabilities(std::stop_token stop) = 0;
};

}  // namespace onnxmill::client
