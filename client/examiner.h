// The jobs that only read.

#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <stop_token>
#include <vector>

#include "base/error.h"
#include "onnxmill/v1/inspection.pb.h"
#include "onnxmill/v1/job.pb.h"
#include "onnxmill/v1/report.pb.h"
#include "onnxmill/v1/verification.pb.h"

namespace onnxmill::client {

// The fields mean what they do in Conversion.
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
};

class Examiner {
 public:
  Examiner() = default;
  Examiner(const Examiner&) = delete;
  Examiner& operator=(const Examiner&) = delete;
  virtual ~Examiner() = default;

  // Describes any model that can be read, valid or not. Its data files may be missing.
  virtual absl::StatusOr<v1::Inspection> Inspect(const Examination& examination) = 0;

  // Runs both models. Any verdict is a result: see CheckVerdict.
  virtual absl::StatusOr<v1::Report> Compare(const Examination& examination) = 0;
};

}  // namespace onnxmill::client
