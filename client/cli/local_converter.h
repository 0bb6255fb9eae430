#pragma once

#include "client/cli/staged_inputs.h"
#include "client/converter.h"
#include "worker/handle/handle.h"

namespace onnxmill::cli {

// Runs the server's worker program on the user's own files, without a server. Only what is in a
// store is copied.
class LocalConverter final : public client::Converter {
 public:
  // 0 threads means the default, and an empty `runtime` the bundled library.
  LocalConverter(int threads, std::filesystem::path runtime,
                 std::optional<worker::v1::Checkpoint> checkpoint = {})
      : threads_(threads), runtime_(std::move(runtime)), checkpoint_(std::move(checkpoint)) {}

  absl::StatusOr<client::JobResult> Run(const client::Job& job) override;
  absl::StatusOr<v1::Capabilities> GetCapabilities(std::stop_token stop) override;

 private:
  absl::StatusOr<client::JobResult> RunOnce(const client::Job& job, const client::JobFiles& files,
                                            std::span<const std::vector<ByteRange>> withheld,
                                            std::unique_ptr<Worker> starting);

  StagedInputs staged_;
  int threads_;
  std::filesystem::path runtime_;
  std::optional<worker::v1::Checkpoint> checkpoint_;
};

}  // namespace onnxmill::cli
