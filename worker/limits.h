// The limits of a server that only the worker can judge, because they take a look at the model.

#pragma once

#include <cstdint>
#include <string_view>

#include "engine/io/layout.h"
#include "files/scanner.h"
#include "onnxmill/v1/capabilities.pb.h"
#include "onnxmill/v1/report.pb.h"

namespace onnxmill {

GraphLimits GraphLimitsOf(const v1::Limits& limits);

// Tensors may share bytes, so a small upload can describe any amount of work.
absl::Status CheckTensorBytes(const v1::ModelSummary& input, const v1::Limits& limits);

absl::Status CheckNodes(const Model& model, std::string_view last_pass, const v1::Limits& limits);

// The room that the files take on a disk. `earlier_bytes` are those of the job's other results.
absl::StatusOr<uint64_t> CheckOutputBytes(const Layout& layout, uint64_t earlier_bytes,
                                          const v1::Limits& limits);

}  // namespace onnxmill
