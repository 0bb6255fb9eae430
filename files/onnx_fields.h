// The part of onnx.proto that code without ONNX's classes needs: the ways to a tensor.

#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "files/wire_reader.h"

namespace onnxmill {

// Tensors of this size or more stay out of memory, and may go into a data file.
inline constexpr uint64_t kBigTensorBytes = 1024;

// Protobuf's recursion limit of 100 allows no more: each subgraph costs three levels.
inline constexpr int kMaxNestedGraphs = 31;

// The largest message that protobuf parses.
inline constexpr uint64_t kMaxMessageBytes = (uint64_t{1} << 31) - 1;

enum class OnnxMessage : uint8_t {
  kModel,
  kGraph,
  kNode,
  kAttribute,
  kFunction,
  kTrainingInfo,
  kSparseTensor,
  kTensor,
};

namespace model_field {
inline constexpr uint32_t kIrVersion = 1;
inline constexpr uint32_t kGraph = 7;
}  // namespace model_field

namespace tensor_field {
inline constexpr uint32_t kFloatData = 4;
inline constexpr uint32_t kInt32Data = 5;
inline constexpr uint32_t kStringData = 6;
inline constexpr uint32_t kInt64Data = 7;
inline constexpr uint32_t kRawData = 9;
inline constexpr uint32_t kDoubleData = 10;
inline constexpr uint32_t kUint64Data = 11;
inline constexpr uint32_t kExternalData = 13;
inline constexpr uint32_t kDataLocation = 14;
// Ours, and never in a file: a varint that ties a tensor to a payload kept elsewhere. The number is
// in the range that protobuf reserves, so no version of ONNX can use it.
inline constexpr uint32_t kMarker = 19'999;
}  // namespace tensor_field

// Whether a field of a TensorProto holds numeric content, packed or not.
inline bool IsPayloadField(const WireField& field) {
  const auto packed_or = [&](WireType single) {
    return field.type == WireType::kBytes || field.type == single;
  };
  switch (field.number) {
    case tensor_field::kRawData:
      return field.type == WireType::kBytes;
    case tensor_field::kFloatData:
      return packed_or(WireType::kFixed32);
    case tensor_field::kDoubleData:
      return packed_or(WireType::kFixed64);
    case tensor_field::kInt32Data:
    case tensor_field::kInt64Data:
    case tensor_field::kUint64Data:
      return packed_or(WireType::kVarint);
    default:
      return false;
  }
}

// The kind of message in `field` of `parent`, if a tensor can be inside it.
inline std::optional<OnnxMessage> ChildMessage(OnnxMessage parent, const WireField& field) {
  using enum OnnxMessage;
  struct Edge {
    OnnxMessage parent;
    uint32_t number;
    OnnxMessage child;
  };
  static constexpr auto kEdges = std::to_array<Edge>({
      {kGraph, 1, kNode},
      {kNode, 5, kAttribute},
      {kGraph, 5, kTensor},
      {kGraph, 15, kSparseTensor},
      {kAttribute, 5, kTensor},
      {kAttribute, 6, kGraph},
      {kAttribute, 10, kTensor},
      {kAttribute, 11, kGraph},
      {kAttribute, 22, kSparseTensor},
      {kAttribute, 23, kSparseTensor},
      {kSparseTensor, 1, kTensor},
      {kSparseTensor, 2, kTensor},
      {kModel, 7, kGraph},
      {kModel, 20, kTrainingInfo},
      {kModel, 25, kFunction},
      {kFunction, 7, kNode},
      {kFunction, 11, kAttribute},
      {kTrainingInfo, 1, kGraph},
      {kTrainingInfo, 2, kGraph},
  });
  if (field.type != WireType::kBytes) return std::nullopt;
  for (const Edge& edge : kEdges) {
    if (edge.parent == parent && edge.number == field.number) return edge.child;
  }
  return std::nullopt;
}

}  // namespace onnxmill
