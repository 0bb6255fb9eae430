// What grows with the model travels in parts, each well under gRPC's limit for a message.

#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "onnxmill/v1/report.pb.h"
#include "onnxmill/v1/transfer.pb.h"

namespace onnxmill {

inline constexpr uint64_t kMaxFiles = 100'000;

// At least one part, with `more` set on all but the last.
std::vector<v1::FileList> SplitFileList(std::span<const v1::File> files);

// At least one part. Merging them in order gives `report` again.
std::vector<v1::Report> SplitReport(v1::Report report);

uint64_t TotalSize(std::span<const v1::File> files);

// A file takes whole blocks, and an empty one still takes an entry.
inline uint64_t SizeOnDisk(uint64_t file_size) { return (file_size / 4096 + 1) * 4096; }

}  // namespace onnxmill
