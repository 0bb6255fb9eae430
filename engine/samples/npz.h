#pragma once

#include <cstdint>
#include <vector>

#include "engine/samples/npy.h"
#include "engine/tensor/spill.h"
#include "files/model_files.h"

namespace onnxmill {

inline constexpr uint64_t kMaxNpzBytes = kGiB;
inline constexpr uint64_t kMostNpzBytesInMemory = 16 * kMiB;  // For one array.

// Lists what numpy.savez and savez_compressed write, unless it expands to more than `most_bytes`.
// Each array is named FILE/NAME, and is expanded only when it is read: a large one into `spill`.
absl::StatusOr<std::vector<SavedArray>> OpenNpz(const ModelFile& file, uint64_t most_bytes,
                                                Spill& spill);

}  // namespace onnxmill
