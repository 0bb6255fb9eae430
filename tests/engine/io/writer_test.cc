#include <random>

#include "base/size.h"
#include "onnx/checker.h"
#include "tests/support/jobs.h"
#include "tests/support/random_graph.h"
#include "tests/support/runtime.h"

namespace onnxmill {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// A tensor in every place that can hold one, of random sizes around the limit of 1 KiB, with doc
// strings, metadata and unknown fields at every level.
onnx::ModelProto ModelWithEverything(unsigned seed) {
  std::mt19937 random(seed);
  const auto tensor = [&] {
    const auto count =
        static_cast<int64_t>(random() % 3 == 0 ? 250 + (random() % 12) : 1 + (random() % 40'000));
    onnx::TensorProto made = NoiseTensor(absl::StrCat("t", random()), {count}, random());
    made.set_doc_string("doc");
    made.add_metadata_props()->set_key("key");
    made.mutable_unknown_fields()->AddLengthDelimited(77, "unknown");
    return made;
  };
  const auto fill_sparse = [&](onnx::SparseTensorProto& sparse) {
    *sparse.mutable_values() = tensor();
    std::vector<int64_t> indices(sparse.values().dims(0));
    std::iota(indices.begin(), indices.end(), 0);
    *sparse.mutable_indices() =
        RawTensor("i", onnx::TensorProto::INT64, {std::ssize(indices)}, BytesOf(indices));
    sparse.add_dims(50'000);
  };
  const auto fill = [&](onnx::AttributeProto& attribute) {
    attribute.set_name("a");
    *attribute.mutable_t() = tensor();
    *attribute.add_tensors() = tensor();
    fill_sparse(*attribute.mutable_sparse_tensor());
    fill_sparse(*attribute.add_sparse_tensors());
    *attribute.mutable_g()->add_initializer() = tensor();
    *attribute.add_graphs()->add_initializer() = tensor();
    attribute.mutable_unknown_fields()->AddVarint(77, 1);
  };

  onnx::ModelProto model = RandomGraph(seed);
  onnx::GraphProto& graph = *model.mutable_graph();
  *graph.add_initializer() = tensor();
  fill_sparse(*graph.add_sparse_initializer());
  fill(*graph.mutable_node(0)->add_attribute());
  fill(*model.mutable_functions(0)->add_attribute_proto());
  fill(*model.mutable_functions(0)->mutable_node(0)->add_attribute());
  *model.add_training_info()->mutable_algorithm()->add_initializer() = tensor();
  *model.mutable_training_info(0)->mutable_initialization()->add_initializer() = tensor();

  onnx::TensorProto& strings = *graph.add_initializer();
  strings.set_name("strings");
  strings.set_data_type(onnx::TensorProto::STRING);
  strings.add_string_data(std::string(2000, 's'));
  onnx::TensorProto& typed = *graph.add_initializer();
  typed.set_name("typed");
  typed.set_data_type(onnx::TensorProto::INT64);
  typed.add_int64_data(-1);
  *graph.add_initializer() = FloatTensor("empty", {});

  graph.add_quantization_annotation()->set_tensor_name("x");
  graph.mutable_quantization_annotation(0)->add_quant_parameter_tensor_names()->set_value("typed");
  graph.mutable_input(0)->set_doc_string("doc");
  graph.mutable_node(0)->add_device_configurations()->set_configuration_id("gpus");
  graph.mutable_node(0)->mutable_unknown_fields()->AddFixed32(77, 1);
  graph.mutable_unknown_fields()->AddFixed64(77, 1);
  model.add_configuration()->set_name("gpus");
  model.add_metadata_props()->set_key("key");
  model.mutable_unknown_fields()->AddVarint(77, 1);
  return model;
}

class WriterTest : public JobTest {
 protected:
  const JobSettings external_ = {.external_data = v1::EXTERNAL_DATA_ALWAYS};
};

TEST_F(WriterTest, CopiesAnyModelByteForByteAlsoThroughExternalData) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    const onnx::ModelProto model = ModelWithEverything(seed);
    Must(Convert(model));
    ASSERT_TRUE(ReadBytes(output()) == model.SerializeAsString()) << seed;
    Must(Convert(model, external_));
    Must(ConvertFile(output(), sandbox_ / "back.onnx", {.external_data = v1::EXTERNAL_DATA_NEVER}));
    ASSERT_TRUE(sandbox_.Read("back.onnx") == model.SerializeAsString()) << seed;
  }
}

TEST_F(WriterTest, AddsNothingToASparseInitializerWithoutValues) {
  onnx::ModelProto model = MatMulChain(1, 4);
  model.mutable_graph()->add_sparse_initializer()->add_dims(3);
  Must(Convert(model));
  EXPECT_TRUE(ReadBytes(output()) == model.SerializeAsString());
}

TEST_F(WriterTest, PutsOutsideOnlyWhatRuntimesLoadFromThere) {
  onnx::ModelProto model = ParseModel(R"(
    <ir_version: 8, opset_import: ["" : 17, "local" : 1]>
    g (float[200] x) => (float[200] y, float[300] z) {
      pieces = SplitToSequence(x, sizes)
      joined = ConcatFromSequence <axis = 0> (pieces)
      y = local.Rejoin(joined, passed)
      c = Constant <value = float[1] {0}> ()
      z = Add(c, w)
    }
    <domain: "local", opset_import: ["" : 17]>
    Rejoin (v, sizes) => (r) { p = SplitToSequence(v, sizes)  r = ConcatFromSequence <axis = 0> (p) })");
  onnx::GraphProto& graph = *model.mutable_graph();
  for (const char* name : {"sizes", "passed"}) {
    *graph.add_initializer() =
        RawTensor(name, onnx::TensorProto::INT64, {200}, BytesOf(std::vector<int64_t>(200, 1)));
  }
  *graph.add_initializer() = NoiseTensor("w", {300});
  *graph.add_initializer() = NoiseTensor("small", {255});
  *graph.mutable_node(3)->mutable_attribute(0)->mutable_t() = NoiseTensor("", {300});
  Must(Convert(model, external_));

  const onnx::GraphProto result = LoadModel(output()).graph();
  std::vector<std::string> locations;
  for (const auto& tensor : result.initializer()) {
    locations.push_back(ExternalKey(tensor, "location"));
  }
  EXPECT_THAT(locations, ElementsAre("", "", "model.onnx.data", ""));
  EXPECT_EQ(ExternalKey(result.node(3).attribute(0).t(), "length"), "1200");
  EXPECT_NO_THROW(onnx::checker::check_model(output().string(), true));
  EXPECT_TRUE(SameOutputs(Must(RunInRuntime(output())), Must(RunInRuntime(input())), 0));
}

TEST_F(WriterTest, AlignsBigTensorsAndSplitsFilesBetweenTensors) {
  const v1::Report report =
      Must(Convert(MatMulChain(5, 150),
                   {.external_data = v1::EXTERNAL_DATA_ALWAYS, .max_data_file_bytes = 200'000}));
  EXPECT_THAT(sandbox_.List("out"), ElementsAre("model.onnx", "model.onnx.data",
                                                "model.onnx.data_1", "model.onnx.data_2"));
  EXPECT_EQ(report.output().files(), 4);
  EXPECT_EQ(ExternalKey(LoadModel(output()).graph().initializer(3), "offset"), "90112");
  EXPECT_TRUE(SameOutputs(Must(RunInRuntime(output())), Must(RunInRuntime(input())), 0));
}

TEST_F(WriterTest, WarnsWhereALimitOnDataFilesCannotApply) {
  EXPECT_THAT(Must(Convert(MatMulChain(1, 64),
                           {.external_data = v1::EXTERNAL_DATA_ALWAYS, .max_data_file_bytes = 100}))
                  .warnings(),
              Contains(HasSubstr("cannot be split")));
  EXPECT_THAT(Must(Convert(MatMulChain(1, 64), {.max_data_file_bytes = 100})).warnings(),
              Contains(HasSubstr("had no effect")));
}

TEST_F(WriterTest, WritesTheSameBytesOnAnyNumberOfThreads) {
  const onnx::ModelProto model = MatMulChain(3, 1111);
  Must(Convert(model, {.chain = "compress_weights", .threads = 1}));
  const std::string expected = ReadBytes(output());
  Must(Convert(model, {.chain = "compress_weights", .threads = 5}));
  EXPECT_TRUE(ReadBytes(output()) == expected);
}

TEST_F(WriterTest, CopiesLongUntouchedRanges) {
  onnx::ModelProto model = MatMulChain(1, 1600);
  const std::string bytes = MakeExternal(*model.mutable_graph()->mutable_initializer(0), "w", 4096);
  sandbox_.Write("in/w", std::string(4096, '.') + bytes);
  Must(Convert(model));
  EXPECT_TRUE(sandbox_.Read("out/model.onnx.data") == bytes);
}

}  // namespace
}  // namespace onnxmill
