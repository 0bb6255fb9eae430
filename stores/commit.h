#pragma once

#include <span>
#include <vector>

#include "files/store.h"

namespace onnxmill::stores {

// Stores::Commit, for uploads to one bucket.
absl::StatusOr<std::vector<WrittenFile>> CommitUploads(std::span<const PendingOutput> files);

}  // namespace onnxmill::stores
