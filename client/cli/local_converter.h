#pragma once

#include "client/converter.h"

namespace onnxmill::cli {

// Runs the server's worker program on the user's own files, without a server or any copy.
class LocalConverter final : public client::Converter {
 public:
  // 0 threads means the default, and an empty `runtime` the bundled library.
  LocalConverter(int threads, std::filesystem::path runtime)
      : threads_(threads), runtime_(std::move(runtime)) {}

  absl::StatusOr<client::JobResult> Run(const client::Job& job) override;
  absl::StatusOr<v1::Capabilities> GetCapabilities(std::stop_token stop) override;

 private:
  int threads_;
  std::filesystem::path runtime_;
};

}  // namespace onnxmill::cli
