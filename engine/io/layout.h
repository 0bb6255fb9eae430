// Decides where every byte of the output goes, before any weight is read.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/error.h"
#include "engine/ir/model.h"
#include "files/byte_range.h"

namespace onnxmill {

enum class Storage : uint8_t {
  kOneFile,
  kOneFileIfItFits,
  kExternal,
};

struct LayoutOptions {
  Storage storage = Storage::kOneFileIfItFits;
  std::string model_name = "model.onnx";
  std::string data_name = "model.onnx.data";
  uint64_t max_data_file_bytes = 0;  // 0 means no limit.
};

// A run of a file's bytes, taken from a payload.
struct Extent {
  uint64_t offset;
  uint64_t size;
  PayloadPtr payload;
  uint64_t payload_offset = 0;

  uint64_t end() const { return offset + size; }
};

struct FileLayout {
  std::string name;
  uint64_t size = 0;
  std::vector<Extent> extents;     // Ascending, and none empty. What lies between them is zero.
  std::vector<ByteRange> skipped;  // Ascending. They are not written, and take no space.
};

struct Layout {
  std::vector<FileLayout> files;  // The model, then its data files.
  std::vector<std::string> warnings;
};

absl::StatusOr<Layout> LayOut(const Model& model, const LayoutOptions& options);

}  // namespace onnxmill
