// Mends a float16 result whose verification has met an overflow.
#pragma once

#include "onnxmill/v1/capabilities.pb.h"
#include "onnxmill/v1/report.pb.h"
#include "onnxmill/v1/service.pb.h"

namespace onnxmill {

// Turns `calibrate` on in the to_float16 of each result that failed with an overflow. That pass
// then meets the same inputs, and keeps those nodes in float32. False if nothing is left to try.
bool CalibrateWhatOverflowed(const v1::Report& failed, const v1::Capabilities& capabilities,
                             v1::Start& start);

}  // namespace onnxmill
