// The rules on verification that every program applies alike.

#pragma once

#include "base/error.h"
#include "onnxmill/v1/report.pb.h"
#include "onnxmill/v1/verification.pb.h"

namespace onnxmill {

absl::Status ValidateTolerance(const v1::Tolerance& given);

// A model at verification's default limits loses about this share of its score.
inline constexpr double kDropOfTheDefaults = 0.04;
// What to verify with, for a model that was allowed to lose `drop`.
v1::Tolerance ToleranceForADrop(double drop);

// The error, if any, that a job ends with after this verification.
absl::Status CheckVerdict(const v1::Verification& verification, const v1::Verify& verify);
// The same for a job's own result, and then for each variant; or for each model of a folder.
absl::Status CheckVerdicts(const v1::Report& report, const v1::Verify& verify);

}  // namespace onnxmill
