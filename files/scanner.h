// Walks a model file at the wire level, stepping over the content of big tensors.

#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "files/file.h"
#include "files/wire_reader.h"

namespace onnxmill {

// What a graph may not exceed. 0 means no limit but protobuf's own.
struct GraphLimits {
  uint64_t max_bytes = 0;  // Without big tensors.
  uint64_t max_nodes = 0;

  absl::Status CheckNodes(uint64_t nodes) const;
};

struct ScannedModel {
  // A serialized ModelProto. A TensorProto of kBigTensorBytes or more has lost its numeric content.
  // Every TensorProto has gained a tensor_field::kMarker, an index into `tensors`; one that
  // protobuf merges from several parts has one for each part.
  std::string skeleton;
  // Where each TensorProto is in the file.
  std::vector<ByteRange> tensors;
};

// Fails on what is not an ONNX model, saying what it looks like instead.
absl::StatusOr<ScannedModel> ScanModel(const ByteSource& file, GraphLimits limits = {});

// Where the content of a tensor is, as far as the model says without its dims.
struct TensorPlace {
  std::optional<std::string> location;  // Empty for the model file.
  ByteRange range;                      // In a data file, a size of 0 is not known.
};

// Visits each tensor that is external, or whose content is one run of the bytes that raw_data would
// have. Fails as ScanModel does, but keeps nothing of the graph in memory.
absl::Status ForEachTensorPlace(const ByteSource& file,
                                const std::function<void(const TensorPlace&)>& visit);

// The `location` of every external tensor, once each, in order of appearance.
absl::StatusOr<std::vector<std::string>> ListExternalLocations(const ByteSource& file);

}  // namespace onnxmill
