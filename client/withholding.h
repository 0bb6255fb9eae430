#pragma once

#include <span>
#include <vector>

#include "base/error.h"
#include "files/byte_range.h"
#include "files/model_files.h"

namespace onnxmill::client {

// For each of a model's files, the ranges that a chain which reads no weights can do without: the
// content of tensors of 16 KiB or more. In all there are at most kMaxWithheldRanges, the largest.
absl::StatusOr<std::vector<std::vector<ByteRange>>> RangesToWithhold(
    std::span<const ModelFile> files);

}  // namespace onnxmill::client
