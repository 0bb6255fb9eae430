#include "files/scanner.h"

#include <random>

#include "files/onnx_fields.h"
#include "tests/support/jobs.h"

namespace onnxmill {
namespace {

using ::google::protobuf::FieldDescriptor;
using ::google::protobuf::Message;
using ::testing::ElementsAre;
using std::string_view_literals::operator""sv;

// Calls `visit` on every TensorProto, found by reflection and so without our table of fields.
void ForEachTensor(Message& message, const std::function<void(onnx::TensorProto&)>& visit) {
  if (auto* tensor = google::protobuf::DynamicCastMessage<onnx::TensorProto>(&message)) {
    return visit(*tensor);
  }
  const auto& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) ForEachTensor(*reflection.MutableMessage(&message, field), visit);
    for (int i = 0; field->is_repeated() && i < reflection.FieldSize(message, field); ++i) {
      ForEachTensor(*reflection.MutableRepeatedMessage(&message, field, i), visit);
    }
  }
}

std::string Field(uint32_t number, WireType type, std::string_view content) {
  std::string bytes;
  AppendVarint(number << 3 | static_cast<uint32_t>(type), bytes);
  if (type == WireType::kBytes) AppendVarint(content.size(), bytes);
  return bytes.append(content);
}

// Random bytes that protobuf parses as this message: fields in any order, singular ones repeated,
// numbers packed or not, and unknown fields of every wire type.
std::string RandomMessage(const google::protobuf::Descriptor& type, std::mt19937& random,
                          int& budget, int depth) {
  std::string bytes;
  for (size_t i = 3 + (random() % 12); i > 0 && budget > 0; --i, --budget) {
    const FieldDescriptor& field = *type.field(static_cast<int>(random() % type.field_count()));
    const std::string filler(random() % 3 == 0 ? 8 * (random() % 300) : 8,
                             static_cast<char>(random() % 128));
    if (random() % 12 == 0) {
      bytes += Field(100, WireType::kGroupStart, Field(9, WireType::kBytes, filler)) +
               Field(100, WireType::kGroupEnd, "") + Field(101, WireType::kFixed64, "12345678");
    } else if (field.message_type() != nullptr) {
      if (depth > 8) continue;
      bytes += Field(field.number(), WireType::kBytes,
                     RandomMessage(*field.message_type(), random, budget, depth + 1));
    } else if (field.cpp_type() == FieldDescriptor::CPPTYPE_STRING ||
               (field.is_repeated() && random() % 2 == 0)) {
      bytes += Field(field.number(), WireType::kBytes, filler);
    } else if (field.cpp_type() == FieldDescriptor::CPPTYPE_FLOAT) {
      bytes += Field(field.number(), WireType::kFixed32, "1234");
    } else {
      bytes += Field(field.number(), WireType::kVarint, "\1");
    }
  }
  return bytes;
}

class ScannerTest : public ::testing::Test {
 protected:
  File Save(std::string_view bytes) {
    return Must(File::Open(sandbox_.Write("model.onnx", bytes), "model.onnx"));
  }
  absl::StatusOr<ScannedModel> Scan(std::string_view bytes) { return ScanModel(Save(bytes)); }

  Sandbox sandbox_;
};

TEST_F(ScannerTest, AgreesWithProtobufOnRandomWireData) {
  int lifted = 0;
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    int budget = 1500;
    const std::string bytes = Field(7, WireType::kBytes, "") +
                              RandomMessage(*onnx::ModelProto::descriptor(), random, budget, 0);
    onnx::ModelProto expected;
    ASSERT_TRUE(expected.ParseFromString(bytes)) << seed;
    const ScannedModel scanned = Must(Scan(bytes));
    onnx::ModelProto actual;
    ASSERT_TRUE(actual.ParseFromString(scanned.skeleton)) << seed;

    // Each tensor's markers lead to the bytes that protobuf made it of.
    ForEachTensor(actual, [&](onnx::TensorProto& tensor) {
      std::string parts;
      bool is_all_big = true;
      const auto& unknown = tensor.unknown_fields();
      for (int i = 0; i < unknown.field_count(); ++i) {
        if (unknown.field(i).number() != tensor_field::kMarker) continue;
        const ByteRange range = scanned.tensors.at(unknown.field(i).varint());
        parts += bytes.substr(range.offset, range.size);
        is_all_big &= range.size >= kBigTensorBytes;
      }
      if (is_all_big) {
        EXPECT_FALSE(tensor.has_raw_data() || HasTypedContent(tensor)) << seed;
        ++lifted;
      }
      EXPECT_TRUE(tensor.ParseFromString(parts));
    });
    ASSERT_TRUE(actual.SerializeAsString() == expected.SerializeAsString()) << seed;
  }
  EXPECT_GT(lifted, 200);
}

TEST_F(ScannerTest, KeepsBigPayloadsOutOfTheSkeleton) {
  EXPECT_LT(Must(Scan(MatMulChain(3, 256).SerializeAsString())).skeleton.size(), 400);
}

TEST_F(ScannerTest, CallsEveryCutInsideTheGraphTruncated) {
  const onnx::ModelProto model = MatMulChain(1, 16);
  const std::string bytes = model.SerializeAsString();
  for (size_t size = 2; size < model.graph().ByteSizeLong(); size += 7) {
    ASSERT_THAT(Scan(bytes.substr(0, size)), Fails(Reason::kTruncatedModel, "cut short")) << size;
  }
}

TEST_F(ScannerTest, SaysWhatAnotherFileLooksLike) {
  const std::vector<std::pair<std::string_view, std::string_view>> files = {
      {"", "is empty"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS pointer"},
      {"\n\n<!DOCTYPE html>\n<html></html>", "HTML page"},
      {"\xEF\xBB\xBF<HTML></HTML>", "HTML page"},
      {"PK\3\4\0\0archive/data.pkl"sv, "PyTorch"},
      {"\x80\2\x8A\nl\xFC", "PyTorch"},
      {"\x08\1\0\0\0\0\0\0{\"w\":{\"dtype\":\"F32\"}}"sv, "safetensors"},
      {"\x14\0\0\0ORTM\0\0"sv, ".ort file"},
      {"just some words", "is not an ONNX model"},
  };
  for (const auto& [bytes, description] : files) {
    EXPECT_THAT(Scan(bytes), Fails(Reason::kNotAModel, description));
  }
}

TEST_F(ScannerTest, RefusesAForgedMarker) {
  onnx::ModelProto model = MatMulChain(1, 2);
  model.mutable_graph()->mutable_initializer(0)->mutable_unknown_fields()->AddVarint(
      tensor_field::kMarker, 7);
  EXPECT_THAT(Scan(model.SerializeAsString()), Fails(Reason::kInvalidModel, "reserves"));
}

TEST_F(ScannerTest, ListsEachExternalLocationOnceWhereverItIs) {
  onnx::ModelProto model = MatMulChain(4, 2);
  MakeExternal(*model.mutable_graph()->mutable_initializer(0), "a");
  MakeExternal(*model.mutable_graph()->mutable_initializer(1), "a");
  SetExternalKey(*model.mutable_graph()->mutable_initializer(2), "location", "left over");
  MakeExternal(*model.add_training_info()->mutable_algorithm()->add_initializer(), "b");
  MakeExternal(
      *model.add_functions()->add_attribute_proto()->add_sparse_tensors()->mutable_values(), "c");
  EXPECT_THAT(Must(ListExternalLocations(Save(model.SerializeAsString()))),
              ElementsAre("a", "b", "c"));
}

}  // namespace
}  // namespace onnxmill
