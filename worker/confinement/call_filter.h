// The half of the sandbox that seccomp provides.

#pragma once

#include "base/error.h"

namespace onnxmill {

bool CanFilterCalls();

// From now on the process has no sockets but those that are open, starts no program, reaches no
// other process, and changes nothing about a file but its content. It may still fork.
absl::Status FilterCalls();

}  // namespace onnxmill
