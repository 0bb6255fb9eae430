// What grows with the model travels in parts, each well under gRPC's limit for a message.

#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "files/byte_range.h"
#include "onnxmill/v1/report.pb.h"
#include "onnxmill/v1/transfer.pb.h"

namespace onnxmill {

inline constexpr uint64_t kMaxFiles = 100'000;
// In one list. They fit a message, even if all are one file's.
inline constexpr uint64_t kMaxWithheldRanges = 65'536;

// At least one part, with `more` set on all but the last.
std::vector<v1::FileList> SplitFileList(std::span<const v1::File> files);

// At least one part. Adding them to an empty report in order gives `report` again.
std::vector<v1::Report> SplitReport(v1::Report report);
void AddReportPart(const v1::Report& part, v1::Report& report);

uint64_t TotalSize(std::span<const v1::File> files);

std::vector<ByteRange> WithheldOf(const v1::File& file);

// The most room that a file takes, of which `holes` are never written.
uint64_t SizeOnDisk(uint64_t file_size, std::span<const ByteRange> holes);

}  // namespace onnxmill
