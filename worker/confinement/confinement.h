// Keeps a worker to its job: its resources, its files and its own process.

#pragma once

#include "base/error.h"
#include "onnxmill/v1/capabilities.pb.h"
#include "onnxmill/worker/v1/worker.pb.h"

namespace onnxmill {

// What this kernel lets Confine do.
v1::Sandbox AvailableSandbox();

// Uses all of that. It is for good, and has to come before a second thread starts: Landlock would
// not reach it.
absl::Status Confine(const worker::v1::Job& job);

}  // namespace onnxmill
