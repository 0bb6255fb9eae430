#pragma once

#include <cstdint>
#include <vector>

#include "engine/runtime/session.h"
#include "files/model_files.h"

namespace onnxmill {

// An archive is one sample, and is expanded in memory.
inline constexpr uint64_t kMaxNpzBytes = kGiB;

// Reads what numpy.savez and savez_compressed write, unless it expands to more than `most_bytes`.
absl::StatusOr<std::vector<NamedValue>> ReadNpz(const ModelFile& file, uint64_t most_bytes);

}  // namespace onnxmill
