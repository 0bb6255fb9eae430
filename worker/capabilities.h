#pragma once

#include <span>

#include "onnxmill/v1/capabilities.pb.h"
#include "passes/pass.h"

namespace onnxmill {

// What the other programs learn from a worker.
v1::Capabilities DescribeCapabilities(std::span<const PassDescriptor> passes);

}  // namespace onnxmill
