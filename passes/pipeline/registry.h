#pragma once

#include <span>
#include <vector>

#include "onnxmill/v1/capabilities.pb.h"
#include "passes/pass.h"

namespace onnxmill {

// Every pass, in the order that help and docs list them.
std::vector<PassDescriptor> AllPasses();

// What the other programs learn from a worker.
v1::Capabilities DescribeCapabilities(std::span<const PassDescriptor> passes);

}  // namespace onnxmill
