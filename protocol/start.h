#pragma once

#include <string>

#include "base/error.h"
#include "onnxmill/v1/service.pb.h"

namespace onnxmill {

// Refuses settings that are out of range, or that contradict each other, whatever the model and the
// passes are. The server calls it before the upload, and the worker before any work.
absl::Status ValidateStart(const v1::Start& start, bool has_samples);

// The same bytes for equal messages.
std::string CanonicalBytesOf(const v1::Start& start);

// Whether the job can do without the weights that a client offers to withhold.
bool CanSkipWeights(const v1::Start& start, const v1::Capabilities& capabilities);

}  // namespace onnxmill
