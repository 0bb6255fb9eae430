// The inputs of a decoder's or a recurrent model's next run: its caches and states as it has left
// them, and the sample's other inputs again.
#pragma once

#include <string>

#include "engine/runtime/runner.h"
#include "engine/verify/pairing.h"
#include "engine/verify/reference.h"

namespace onnxmill {

// Whether the converted model takes back an output, and is fed as the original is.
bool HasASecondStep(const Pairing& pairing);

// Beside a cache, some decoders take only one token.
enum class StepLength : bool { kAsBefore, kOneToken };

// `outputs` are those of one of the two models on `samples`, and `name` says which. A sample that
// the converted model's fixed sizes rule out is CANNOT_CONVERT. The arguments have to outlive the
// result.
Selection SecondStep(const Selection& samples, const Pairing& pairing,
                     std::string PairedOutput::* name, const Reference& outputs, StepLength length);

}  // namespace onnxmill
