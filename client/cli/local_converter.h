#pragma once

#include "client/converter.h"
#include "client/examiner.h"

namespace onnxmill::cli {

// Runs the server's worker program on the user's own files, without a server or any copy.
class LocalConverter final : public client::Converter, public client::Examiner {
 public:
  // 0 threads means the default.
  explicit LocalConverter(int threads) : threads_(threads) {}

  absl::StatusOr<v1::Report> Convert(const client::Conversion& conversion) override;
  absl::StatusOr<v1::Capabilities> GetCapabilities(std::stop_token stop) override;
  absl::StatusOr<v1::Inspection> Inspect(const client::Examination& examination) override;
  absl::StatusOr<v1::Report> Compare(const client::Examination& examination) override;

 private:
  int threads_;
};

}  // namespace onnxmill::cli
