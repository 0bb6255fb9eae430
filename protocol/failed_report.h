// A job that fails its verification has figures worth keeping. They travel with the error.

#pragma once

#include <optional>

#include "base/error.h"
#include "onnxmill/v1/report.pb.h"

namespace onnxmill {

absl::Status WithReport(absl::Status error, const v1::Report& report);

// What the job had found when it failed, if it got as far as a verdict.
std::optional<v1::Report> ReportOf(const absl::Status& error);

}  // namespace onnxmill
