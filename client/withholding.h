#pragma once

#include <span>
#include <vector>

#include "base/error.h"
#include "client/converter.h"
#include "files/byte_range.h"
#include "files/model_files.h"

namespace onnxmill::client {

// Whether a part of the output may come as a range of the input. The checksum of a file that goes
// straight into a store takes all its bytes.
bool TakesCopies(const Job& job);
// As far as that can be said without knowing the passes.
bool MayWithhold(const Job& job);

// For each of a model's files, the ranges that a chain which reads no weights can do without: the
// content of tensors of 16 KiB or more. In all there are at most kMaxWithheldRanges, the largest.
absl::StatusOr<std::vector<std::vector<ByteRange>>> RangesToWithhold(
    std::span<const ModelFile> files);

}  // namespace onnxmill::client
