#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/error.h"
#include "onnxmill/v1/capabilities.pb.h"
#include "onnxmill/v1/inspection.pb.h"
#include "onnxmill/v1/job.pb.h"
#include "onnxmill/v1/report.pb.h"
#include "onnxmill/v1/service.pb.h"
#include "onnxmill/v1/verification.pb.h"
#include "protocol/chain_parser.h"
#include "protocol/failed_report.h"  // IWYU pragma: export
#include "protocol/variants.h"
#include "protocol/verification.h"  // IWYU pragma: export

namespace onnxmill {
struct PendingOutput;
struct WrittenFile;
}  // namespace onnxmill

namespace onnxmill::client {

// A model to convert, in terms of the caller's own files.
struct Conversion {
  // The model file. Its data files are found from it. Or a folder, of which each model is
  // converted.
  std::filesystem::path input;
  // The model file to write. Data files go beside it. For a folder, the folder to write.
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
  // What to verify and calibrate on. docs/verification.md says what each path may be.
  std::vector<std::filesystem::path> samples;
  // How models are run, and how inputs are made up without samples.
  v1::Trials trials;

  // Further results, which go beside `output`. All appear, or none.
  Variants variants;
  // Whether the report is to have the SHA-256 of each file.
  bool checksums = false;
  // A lossy chain and a job with samples are verified without `verify` too, unless this is set.
  bool no_verify = false;
  // Patterns for the paths or names of a folder's models. The others are copied as they are.
  std::vector<std::string> only;
  // Files and folders in it that are not to be copied. Those of `samples` never are.
  std::vector<std::filesystem::path> left_out;
  // If given, it gets the files of the output, as the job left them.
  std::vector<WrittenFile>* written = nullptr;
};

// A model or a folder to describe, or two to compare. The fields mean what they do in Conversion.
struct Examination {
  std::filesystem::path model;
  // The model to judge, for Compare.
  std::filesystem::path other;
  v1::Verify verify;
  std::vector<std::filesystem::path> samples;
  // Inspect takes its `dims`, for the count of multiply-adds.
  v1::Trials trials;

  std::function<void(const v1::Progress&)> on_progress = [](const v1::Progress&) {};
  std::stop_token stop;
  std::optional<std::chrono::milliseconds> timeout;
  std::vector<std::string> only;
};

// A job of any task. Its `start` goes to the worker as it is, with or without a server.
struct Job {
  v1::Start start;  // Without a list of files.
  std::filesystem::path input;
  // The model to write, or for TASK_COMPARE the one to judge.
  std::filesystem::path target;
  std::vector<std::filesystem::path> samples;
  bool checksums = false;

  std::function<void(const v1::Progress&)> on_progress = [](const v1::Progress&) {};
  std::stop_token stop;
  std::optional<std::chrono::milliseconds> timeout;
  std::vector<std::string> only;
  std::vector<std::filesystem::path> left_out;
  // The models of `start.generation`.
  std::map<v1::Part, std::filesystem::path> partners;
  std::vector<WrittenFile>* written = nullptr;
  // If given, an output in a store is added to it, for the caller to commit.
  std::vector<PendingOutput>* pending = nullptr;
};

Job JobOf(const Conversion& conversion);

struct JobResult {
  v1::Report report;
  v1::Inspection inspection;  // For TASK_INSPECT.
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
  absl::StatusOr<v1::Report> Convert(const Conversion& conversion);

  // Describes any model that can be read, valid or not. Its data files may be missing.
  absl::StatusOr<v1::Inspection> Inspect(const Examination& examination);

  // Runs both models. Any verdict is a result: see CheckVerdict.
  absl::StatusOr<v1::Report> Compare(const Examination& examination);

  // Each of the three above is one such job. For a folder, it runs one for each model.
  absl::StatusOr<JobResult> RunOnFileOrFolder(const Job& job);

  // For one model.
  virtual absl::StatusOr<JobResult> Run(const Job& job) = 0;

  virtual absl::StatusOr<v1::Capabilities> GetCapabilities(std::stop_token stop) = 0;
};

}  // namespace onnxmill::client
