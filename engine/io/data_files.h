#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "base/error.h"
#include "engine/tensor/payload.h"
#include "files/model_files.h"
#include "files/wire_reader.h"
#include "onnx/onnx_pb.h"

namespace onnxmill {

// What a model keeps in one data file.
struct DataFileUse {
  uint64_t tensors = 0;
  uint64_t needed_bytes = 0;  // Up to the end of its last tensor.
};

using DataFileUses = std::map<std::string, DataFileUse>;  // By normalized location.

// The job's data files. A location is only ever looked up here, never opened as a path.
class DataFiles {
 public:
  // `files` must outlive this object; the payloads that it returns stand alone.
  DataFiles(std::span<const ModelFile> files, MissingData missing);

  // The `size` bytes that an external tensor refers to. Tensors that name the same bytes get the
  // same payload, so tied weights stay tied. `subject` names the tensor in errors.
  absl::StatusOr<PayloadPtr> Resolve(const onnx::TensorProto& tensor, uint64_t size,
                                     std::string_view subject);

  const DataFileUses& uses() const { return uses_; }

 private:
  struct Entry {
    const ModelFile* file;
    std::shared_ptr<const Source> source;
    absl::flat_hash_map<std::pair<uint64_t, uint64_t>, PayloadPtr> payloads;  // Offset and size.
  };

  absl::StatusOr<PayloadPtr> Locate(const std::string& location, ByteRange range,
                                    std::string_view subject);
  absl::StatusOr<std::shared_ptr<const Source>> OpenSource(const ModelFile& file);

  absl::flat_hash_map<std::string_view, Entry> entries_;
  MissingData missing_;
  DataFileUses uses_;
  int open_files_ = 0;
};

}  // namespace onnxmill
