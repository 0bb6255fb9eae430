// What the server must have before it lets anybody in.

#pragma once

#include <string_view>

#include "base/error.h"
#include "server/settings.h"

namespace onnxmill {

// Off loopback: TLS, and a way to know the callers.
absl::Status CheckAccessSettings(const Settings& settings);

// Empty if the sandbox is complete.
std::string_view GapIn(const v1::Sandbox& sandbox);
// A whole sandbox, where a worker could else reach secrets or the jobs of strangers.
absl::Status CheckSandbox(const v1::Sandbox& sandbox, const Settings& settings);

}  // namespace onnxmill
