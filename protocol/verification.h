// The rules on verification that every program applies alike.

#pragma once

#include <cstdint>

#include "base/error.h"
#include "onnxmill/v1/report.pb.h"
#include "onnxmill/v1/verification.pb.h"

namespace onnxmill {

absl::Status ValidateTrials(const v1::Trials& trials);
absl::Status ValidateVerify(const v1::Verify& verify);

// Whether the server that made `verification` ignored a limit that it did not know.
bool IsTooOldFor(const v1::Verification& verification, const v1::Verify& verify);

// The error, if any, that a job ends with after this verification.
absl::Status CheckVerdict(const v1::Verification& verification, const v1::Verify& verify);
// The same for a job's own result, and then for each variant.
absl::Status CheckVerdicts(const v1::Report& report, const v1::Verify& verify);

}  // namespace onnxmill
