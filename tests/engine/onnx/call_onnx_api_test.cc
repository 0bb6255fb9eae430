#include "engine/onnx/call_onnx_api.h"

#include <stdexcept>

#include "engine/ir/from_proto.h"
#include "engine/onnx/checker.h"
#include "engine/onnx/records.h"
#include "tests/support/models.h"
#include "tests/support/protos.h"
#include "tests/support/status.h"

namespace onnxmill {
namespace {

using ::testing::IsEmpty;

// Its 16 GiB weights, in a branch, a Constant and a sparse tensor, fail when they are read.
Model HugeModel() {
  onnx::ModelProto proto = ParseModel(R"(
    g (bool c, float[1, 65536] x) => (float[1, n] y) {
      k = Constant <value = float[65536, 65536] {}> ()
      h = MatMul(x, k)
      y = If(c) <then_branch = a () => (t) <float[65536, 65536] w = {}> { t = MatMul(h, w) },
                 else_branch = b () => (e) { e = Neg(h) }>
    })");
  onnx::SparseTensorProto& sparse = *proto.mutable_graph()->add_sparse_initializer();
  *sparse.mutable_values() = RawTensor("s", onnx::TensorProto::FLOAT, {1L << 30}, "");
  *sparse.mutable_indices() = RawTensor("", onnx::TensorProto::INT64, {1L << 30}, "");
  sparse.add_dims(1L << 32);
  return Must(ModelFromProto(proto, [](onnx::TensorProto tensor, std::string_view) {
    const uint64_t size = RawSize(*ToDataType(tensor.data_type()), *ElementCount(tensor.dims()));
    return Tensor(std::move(tensor), std::make_shared<Unreadable>(size));
  }));
}

std::vector<PayloadPtr> Payloads(const Model& model) {
  std::vector<PayloadPtr> payloads;
  model.ForEachTensor([&](const Tensor& tensor) { payloads.push_back(tensor.payload()); });
  return payloads;
}

TEST(CallOnnxApi, ChecksAndInfersWithoutReadingBigTensors) {
  Model model = HugeModel();
  EXPECT_THAT(Must(FindFaults(model)), IsEmpty());
  const Records types = Must(InferRecords(model, {.strict = true, .propagate_data = true}));
  EXPECT_EQ(DimOf(ShapeOf(types.Of(model.graph().outputs().front())), 1), 65536);
}

TEST(CallOnnxApi, RestoresTheVeryPayloadsThatItHid) {
  const Model model = HugeModel();
  Must(CallOnnxApi(model, [&](OnnxCopy& copy) {
    EXPECT_LT(copy.proto().ByteSizeLong(), 1000);
    EXPECT_EQ(Payloads(Must(copy.Restore(copy.proto()))), Payloads(model));
    return absl::OkStatus();
  }));
}

TEST(CallOnnxApi, LeavesTheModelAloneWhenTheCallThrows) {
  const Model model = HugeModel();
  const absl::Status status = CallOnnxApi(model, [](OnnxCopy& copy) -> absl::Status {
    copy.proto().Clear();
    throw std::out_of_range("unordered_map::at");
  });
  EXPECT_THAT(status, Fails(Reason::kCannotConvert, "unordered_map::at"));
  EXPECT_EQ(model.graph().node_count(), 3);
  EXPECT_EQ(Payloads(model).size(), 4);
}

}  // namespace
}  // namespace onnxmill
