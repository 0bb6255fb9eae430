#pragma once

#include "client/converter.h"

namespace onnxmill::cli {

// Runs the server's worker program on the user's own files, without a server or any copy.
class LocalConverter final : public client::Converter {
 public:
  // 0 threads means the default.
  explicit LocalConverter(int threads) : threads_(threads) {}

  absl::StatusOr<client::JobResult> Run(const client::Job& job) override;
  absl::StatusOr<v1::Capabilities> GetCapabilities(std::stop_token stop) override;

 private:
  int threads_;
};

}  // namespace onnxmill::cli
