// A job whose result fails its check gets another try, if an option of its passes may mend that.

#pragma once

#include "onnxmill/v1/capabilities.pb.h"
#include "onnxmill/worker/v1/worker.pb.h"

namespace onnxmill {

// Turns on `calibrate` after an overflow of float16, and else `keep_harmful`, in the chain of each
// result that differs. False if that leaves nothing new to try.
bool Mend(const v1::Report& failed, const v1::Capabilities& capabilities, worker::v1::Job& job);

}  // namespace onnxmill
