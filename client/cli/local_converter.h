#pragma once

#include "absl/functional/function_ref.h"
#include "client/converter.h"
#include "onnxmill/v1/inspection.pb.h"
#include "onnxmill/worker/v1/worker.pb.h"

namespace onnxmill::cli {

// Runs the server's worker program on the user's own files, without a server or any copy.
class LocalConverter final : public client::Converter {
 public:
  // 0 threads means the default.
  explicit LocalConverter(int threads) : threads_(threads) {}

  absl::StatusOr<v1::Report> Convert(const client::Conversion& conversion) override;
  absl::StatusOr<v1::Capabilities> GetCapabilities(std::stop_token stop) override;

 private:
  int threads_;
};

// Describes a model. Its data files may be missing.
absl::StatusOr<v1::Inspection> InspectLocally(const std::filesystem::path& model,
                                              const std::stop_token& stop);

// For a job that only reads. What it spills goes into a temporary folder.
absl::StatusOr<worker::v1::JobResult> RunWithoutOutput(
    worker::v1::Job job, const std::stop_token& stop,
    absl::FunctionRef<void(const v1::Progress&)> on_progress);

}  // namespace onnxmill::cli
