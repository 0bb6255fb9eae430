#pragma once

#include <optional>

#include "base/duration.h"
#include "base/error.h"
#include "onnxmill/v1/service.pb.h"

namespace onnxmill {

// Ends a job that has used up its time on a worker, or is plainly going to.
class TimeLimit {
 public:
  // 0 means none.
  explicit TimeLimit(double seconds) : seconds_(seconds) {}

  // `elapsed` is the job's time on its worker, in seconds.
  absl::Status Check(const v1::Progress& progress, double elapsed);

 private:
  double seconds_;
  // Since when each estimate has been far past the limit, and how far the stage was then.
  std::optional<double> hopeless_since_;
  double fraction_then_ = 0;
};

}  // namespace onnxmill
