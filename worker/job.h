#pragma once

#include <functional>
#include <span>

#include "base/error.h"
#include "onnxmill/worker/v1/worker.pb.h"
#include "passes/pass.h"

namespace onnxmill {

// Called often, and from several threads at once.
using ProgressSink = std::function<void(const v1::Progress&)>;

// Reads a model and runs the chain. For that result and each variant, it then checks the model,
// writes it as numbered files and verifies those if asked. After an error, what is in the output
// folder is of no use.
absl::StatusOr<worker::v1::JobResult> RunJob(const worker::v1::Job& job,
                                             std::span<const PassDescriptor> passes,
                                             const ProgressSink& on_progress,
                                             const ReserveSpace& reserve = AlwaysGrant);

}  // namespace onnxmill
