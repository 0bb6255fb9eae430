// The messages inside an AttributeProto, in the order of the lists in Attribute.

#pragma once

#include <vector>

#include "onnx/onnx_pb.h"

namespace onnxmill {

template <typename Message>
std::vector<Message*> JoinSlots(Message* single,
                                google::protobuf::RepeatedPtrField<Message>& many) {
  std::vector<Message*> slots;
  if (single != nullptr) slots.push_back(single);
  for (Message& message : many) slots.push_back(&message);
  return slots;
}

inline std::vector<onnx::TensorProto*> TensorSlots(onnx::AttributeProto& proto) {
  return JoinSlots(proto.has_t() ? proto.mutable_t() : nullptr, *proto.mutable_tensors());
}

inline std::vector<onnx::SparseTensorProto*> SparseTensorSlots(onnx::AttributeProto& proto) {
  return JoinSlots(proto.has_sparse_tensor() ? proto.mutable_sparse_tensor() : nullptr,
                   *proto.mutable_sparse_tensors());
}

inline std::vector<onnx::GraphProto*> GraphSlots(onnx::AttributeProto& proto) {
  return JoinSlots(proto.has_g() ? proto.mutable_g() : nullptr, *proto.mutable_graphs());
}

}  // namespace onnxmill
