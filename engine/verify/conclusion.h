#pragma once

#include "engine/verify/score.h"

namespace onnxmill {

// Sets the verdict of the whole model, its reason with what the user should do, and the warnings.
// `verification` has the verdict of each output.
void Conclude(const Score& score, const Criteria& criteria, v1::Verification& verification);

}  // namespace onnxmill
