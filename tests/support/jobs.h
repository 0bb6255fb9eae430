#pragma once

#include <filesystem>
#include <span>
#include <string_view>

#include "files/model_files.h"
#include "onnxmill/worker/v1/worker.pb.h"
#include "passes/pass.h"
#include "passes/registry.h"
#include "tests/support/protos.h"
#include "tests/support/sandbox.h"
#include "tests/support/status.h"
#include "worker/job.h"

namespace onnxmill {

google::protobuf::RepeatedPtrField<worker::v1::InputFile> AsInputFiles(
    std::span<const ModelFile> files);

struct JobSettings {
  std::string_view chain;
  v1::ExternalData external_data = v1::EXTERNAL_DATA_AUTO;
  uint64_t max_data_file_bytes = 0;
  int threads = 2;
  std::vector<PassDescriptor> passes = AllPasses();
  worker::v1::Job more;  // Any other part of the job.
  ProgressSink on_progress = [](const v1::Progress&) {};
};

// Runs a job inside the test's process, and commits its files to `output`.
absl::StatusOr<v1::Report> ConvertFile(const std::filesystem::path& input,
                                       const std::filesystem::path& output,
                                       const JobSettings& settings = {});

// A fixture for tests that convert in/model.onnx to out/model.onnx.
class JobTest : public ::testing::Test {
 protected:
  std::filesystem::path input() const { return sandbox_ / "in/model.onnx"; }
  std::filesystem::path output() const { return sandbox_.Folder("out") / "model.onnx"; }

  absl::StatusOr<v1::Report> Convert(const onnx::ModelProto& model,
                                     const JobSettings& settings = {}) {
    return ConvertFile(sandbox_.Write("in/model.onnx", model.SerializeAsString()), output(),
                       settings);
  }

  Sandbox sandbox_;
};

}  // namespace onnxmill
