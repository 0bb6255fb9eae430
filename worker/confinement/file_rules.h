// The half of the sandbox that Landlock provides.

#pragma once

#include "base/error.h"
#include "onnxmill/worker/v1/worker.pb.h"

namespace onnxmill {

// A job holds its model, its spill, one output and a data file for each thread.
inline constexpr int kMaxDescriptors = 256;

// 0 if the kernel has none, or has it turned off.
int LandlockAbi();

// From now on this thread, and those that it starts, can read the job's inputs and use its output
// folder, and can open little else. Nor can they trace a process outside, or read its memory.
// It takes a descriptor for each file, so it comes before those are limited.
absl::Status KeepToFilesOf(const worker::v1::Job& job);

}  // namespace onnxmill
