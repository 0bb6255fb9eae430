#include <random>

#include "files/wire_reader.h"
#include "tests/support/jobs.h"
#include "tests/support/runtime.h"

namespace onnxmill {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using TensorProto = onnx::TensorProto;

class ReaderTest : public JobTest {
 protected:
  absl::StatusOr<v1::Report> ConvertWith(const TensorProto& tensor) {
    onnx::ModelProto model = ParseModel("g (float x) => (float y) { y = Neg(x) }");
    *model.mutable_graph()->add_initializer() = tensor;
    return Convert(model);
  }
  std::string FirstRawData() { return LoadModel(output()).graph().initializer(0).raw_data(); }
};

TEST_F(ReaderTest, DecodesTheTypedFieldOfEveryDataType) {
  struct Kind {
    std::vector<int> types;
    int entry_bytes;
    int elements_per_entry = 1;
  };
  const std::vector<Kind> kinds = {
      {{TensorProto::UINT8, TensorProto::INT8, TensorProto::FLOAT8E4M3FN,
        TensorProto::FLOAT8E4M3FNUZ, TensorProto::FLOAT8E5M2, TensorProto::FLOAT8E5M2FNUZ,
        TensorProto::FLOAT8E8M0, TensorProto::BOOL},
       1},
      {{TensorProto::UINT4, TensorProto::INT4, TensorProto::FLOAT4E2M1}, 1, 2},
      {{TensorProto::UINT2, TensorProto::INT2}, 1, 4},
      {{TensorProto::UINT16, TensorProto::INT16, TensorProto::FLOAT16, TensorProto::BFLOAT16}, 2},
      {{TensorProto::INT32, TensorProto::UINT32, TensorProto::FLOAT, TensorProto::COMPLEX64}, 4},
      {{TensorProto::INT64, TensorProto::UINT64, TensorProto::DOUBLE, TensorProto::COMPLEX128}, 8}};
  std::mt19937_64 random(1);
  for (const Kind& kind : kinds) {
    for (const int type : kind.types) {
      TensorProto tensor;
      tensor.set_name("t");
      tensor.set_data_type(type);
      const bool is_complex = type == TensorProto::COMPLEX64 || type == TensorProto::COMPLEX128;
      tensor.add_dims(is_complex ? 1000 : 2000 * kind.elements_per_entry);
      std::string expected;
      for (int i = 0; i < 2000; ++i) {
        uint64_t bits =
            type == TensorProto::BOOL ? random() % 2 : random() >> (64 - 8 * kind.entry_bytes);
        if (type == TensorProto::FLOAT || type == TensorProto::COMPLEX64) {
          tensor.add_float_data(std::bit_cast<float>(static_cast<uint32_t>(bits)));
        } else if (type == TensorProto::DOUBLE || type == TensorProto::COMPLEX128) {
          tensor.add_double_data(std::bit_cast<double>(bits));
        } else if (type == TensorProto::UINT32 || type == TensorProto::UINT64) {
          tensor.add_uint64_data(bits);
        } else if (type == TensorProto::INT64) {
          tensor.add_int64_data(static_cast<int64_t>(bits));
        } else {
          tensor.add_int32_data(type == TensorProto::INT16 ? static_cast<int16_t>(bits)
                                                           : static_cast<int32_t>(bits));
        }
        expected.append(reinterpret_cast<const char*>(&bits), kind.entry_bytes);
      }
      Must(ConvertWith(tensor));
      EXPECT_TRUE(FirstRawData() == expected) << TensorProto::DataType_Name(type);
    }
  }
}

TEST_F(ReaderTest, JoinsPackedAndUnpackedRunsInOrder) {
  const std::vector<float> values = Noise(200'001);
  TensorProto tensor = FloatTensor("t", values);
  const std::string bytes = tensor.raw_data();
  tensor.clear_raw_data();
  // As unknown fields, they are written just as given.
  auto& fields = *tensor.mutable_unknown_fields();
  fields.AddLengthDelimited(4, bytes.substr(0, 400));
  fields.AddFixed32(4, std::bit_cast<uint32_t>(values[100]));
  fields.AddLengthDelimited(4, bytes.substr(404));
  Must(ConvertWith(tensor));
  EXPECT_TRUE(FirstRawData() == bytes);
}

TEST_F(ReaderTest, TakesTheLastRawData) {
  TensorProto tensor = NoiseTensor("t", {500}, 1);
  tensor.mutable_unknown_fields()->AddLengthDelimited(9, BytesOf(Noise(500, 2)));
  Must(ConvertWith(tensor));
  EXPECT_TRUE(FirstRawData() == BytesOf(Noise(500, 2)));
}

TEST_F(ReaderTest, RefusesDimsThatDisagreeWithThePayload) {
  for (const int64_t count : {4, 4000}) {
    TensorProto tensor = NoiseTensor("w", {count});
    tensor.set_dims(0, count + 1);
    EXPECT_THAT(ConvertWith(tensor),
                Fails(Reason::kInvalidTensor, absl::StrCat("but its data has ", 4 * count)));
    tensor.clear_raw_data();
    tensor.mutable_int64_data()->resize(static_cast<int>(count + 1), 1);
    EXPECT_THAT(ConvertWith(tensor), Fails(Reason::kInvalidTensor, "for another type"));
    tensor.set_data_type(TensorProto::INT64);
    tensor.set_dims(0, count);
    EXPECT_THAT(ConvertWith(tensor), Fails(Reason::kInvalidTensor, "tensor \"w\" (int64["));
  }
  EXPECT_THAT(ConvertWith(RawTensor("w", 1, {1L << 40, 1L << 40}, "")),
              Fails(Reason::kInvalidTensor, "overflow"));
  EXPECT_THAT(ConvertWith(RawTensor("w", 1, {-1}, "1234")),
              Fails(Reason::kInvalidTensor, "negative"));
  EXPECT_THAT(ConvertWith(RawTensor("w", 99, {1}, "1")),
              Fails(Reason::kInvalidTensor, "data type 99"));
  EXPECT_THAT(ConvertWith(RawTensor("w", TensorProto::STRING, {2}, "ab")),
              Fails(Reason::kInvalidTensor, "2 strings"));
  EXPECT_THAT(sandbox_.List("out"), IsEmpty());
}

TEST_F(ReaderTest, RefusesAFileCutRightAfterItsGraph) {
  onnx::ModelProto model = MatMulChain(1, 2);
  model.clear_opset_import();
  EXPECT_THAT(Convert(model), Fails(Reason::kTruncatedModel, "imports no opset"));
}

TEST_F(ReaderTest, TakesThirtyOneNestedGraphsAndNoMore) {
  EXPECT_THAT(Must(Convert(NestedIfs(31), {"infer_shapes"})).warnings(), IsEmpty());
  EXPECT_EQ(LoadModel(output()).graph().node_size(), 1);
  EXPECT_THAT(Convert(NestedIfs(32)), Fails(Reason::kLimitExceeded, "more than 31 nested graphs"));
}

TEST_F(ReaderTest, SortsNodesStablyCountingCaptures) {
  const auto graph = [](std::string_view nodes) {
    return ParseModel(absl::StrCat("g (bool c, float x) => (float y) {", nodes, "}"));
  };
  const std::string choice =
      "y = If(c) <then_branch = t () => (float r) { r = Neg(b) }, else_branch = e () => (float s) "
      "{ s = Neg(x) }>";
  EXPECT_THAT(Must(Convert(graph(choice + "b = Abs(a)  z = Exp(x)  a = Sin(x)"))).warnings(),
              IsEmpty());
  EXPECT_EQ(GraphText(LoadModel(output())),
            GraphText(graph("z = Exp(x)  a = Sin(x)  b = Abs(a)" + choice)));
}

TEST_F(ReaderTest, RefusesGraphsWithoutOneMeaning) {
  EXPECT_THAT(
      Convert(ParseModel("g (float x) => (float y) { y = Neg(a)  a = Add(x, b)  b = Abs(a) }")),
      Fails(Reason::kInvalidModel, "\"a\" depends on its own output"));
  EXPECT_THAT(Convert(ParseModel("g (float x) => (float y) { y = Neg(x)  y = Abs(x) }")),
              Fails(Reason::kInvalidModel, "\"y\" is defined twice"));
  EXPECT_THAT(Convert(ParseModel(R"(
    <ir_version: 8, opset_import: ["" : 17, "local" : 1]>
    g (bool c) => (bool y) { y = local.F(c) }
    <domain: "local", opset_import: ["" : 17, "local" : 1]>
    F (c) => (y) {
      y = If(c) <then_branch = t () => (r) { r = local.F(c) }, else_branch = e () => (s) { s = Not(c) }>
    })")),
              Fails(Reason::kInvalidModel, "\"F\" is recursive"));
}

TEST_F(ReaderTest, RefusesCallsThatMultiplyWithoutBound) {
  std::string text =
      R"(<ir_version: 8, opset_import: ["" : 17, "l" : 1]> g (float x) => (float y) { y = l.F0(x) })";
  for (int i = 0; i < 70; ++i) {
    absl::StrAppend(&text, R"(<domain: "l", opset_import: ["l" : 1]> F)", i,
                    " (x) => (y) { t = l.F", i + 1, "(x)  y = l.F", i + 1, "(t) }");
  }
  EXPECT_THAT(Convert(ParseModel(text)), Fails(Reason::kLimitExceeded, "expand to more than"));
}

TEST_F(ReaderTest, RefusesMoreFunctionsThanOnnxAllows) {
  onnx::ModelProto model = ParseModel("g (float x) => (float y) { y = Neg(x) }");
  for (int i = 0; i <= 10'000; ++i) model.add_functions()->set_name(absl::StrCat("F", i));
  EXPECT_THAT(Convert(model), Fails(Reason::kLimitExceeded, "10001 functions"));
}

TEST_F(ReaderTest, AcceptsWhatPassesCanRepair) {
  const onnx::ModelProto model =
      ParseModel("g (float x) => (float y, float nowhere) <float stale> { y = Neg(x) }");
  EXPECT_THAT(Must(Convert(model)).warnings(), ElementsAre(HasSubstr("nowhere")));
  EXPECT_EQ(GraphText(LoadModel(output())), GraphText(model));
}

}  // namespace
}  // namespace onnxmill
