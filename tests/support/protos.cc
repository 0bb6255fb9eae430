#include "tests/support/protos.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <random>
#include <stdexcept>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "engine/onnx/proto_walk.h"
#include "onnx/defs/parser.h"
#include "onnx/defs/printer.h"
#include "tests/support/sandbox.h"

namespace onnxmill {
namespace {

// The printer shows the values of typed fields, but not of all raw_data.
void UseTypedField(onnx::TensorProto& tensor) {
  const std::string raw = tensor.raw_data();
  const auto move = [&]<typename Element>(Element element, auto& field) {
    for (size_t i = 0; i < raw.size(); i += sizeof(element)) {
      raw.copy(reinterpret_cast<char*>(&element), sizeof(element), i);
      field.Add(element);
    }
    tensor.clear_raw_data();
  };
  if (tensor.data_type() == onnx::TensorProto::FLOAT) move(float{}, *tensor.mutable_float_data());
  if (tensor.data_type() == onnx::TensorProto::INT64) move(int64_t{}, *tensor.mutable_int64_data());
  if (tensor.data_type() == onnx::TensorProto::FLOAT16) {
    move(uint16_t{}, *tensor.mutable_int32_data());
  }
}

// The parser also makes a value_info of every initializer.
void DropInitializerInfos(onnx::GraphProto& graph) {
  google::protobuf::erase_if(*graph.mutable_value_info(), [&](const onnx::ValueInfoProto& info) {
    return std::ranges::count(graph.initializer(), info.name(), &onnx::TensorProto::name) > 0;
  });
}

}  // namespace

onnx::ModelProto ParseModel(std::string_view text) {
  const bool has_header = absl::StripLeadingAsciiWhitespace(text).starts_with('<');
  const std::string full =
      absl::StrCat(has_header ? "" : R"(<ir_version: 8, opset_import: ["" : 17]>)", text);
  onnx::ModelProto model;
  const auto status = onnx::OnnxParser::Parse(model, full.c_str());
  if (!status.IsOK()) throw std::runtime_error(status.ErrorMessage());
  ForEachGraph(*model.mutable_graph(), DropInitializerInfos);
  return model;
}

onnx::ModelProto LoadModel(const std::filesystem::path& path) {
  onnx::ModelProto model;
  if (!model.ParseFromString(ReadBytes(path))) throw std::runtime_error("not a ModelProto");
  return model;
}

std::string GraphText(onnx::ModelProto model) {
  const auto retype_initializers = [](onnx::GraphProto& graph) {
    std::ranges::for_each(*graph.mutable_initializer(), UseTypedField);
  };
  retype_initializers(*model.mutable_graph());
  ForEachNode(model, [&](onnx::NodeProto& node) {
    ForEachSubgraph(node, retype_initializers);
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_t()) UseTypedField(*attribute.mutable_t());
    }
  });
  std::string text = onnx::ProtoToString(model.graph());
  for (const auto& function : model.functions()) {
    absl::StrAppend(&text, "\n", onnx::ProtoToString(function));
  }
  return text;
}

std::vector<float> Noise(size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<float> values(count);
  for (float& value : values) value = uniform(random);
  return values;
}

onnx::TensorProto RawTensor(std::string_view name, int type, const std::vector<int64_t>& dims,
                            std::string_view bytes) {
  onnx::TensorProto tensor;
  tensor.set_name(name);
  tensor.set_data_type(type);
  tensor.mutable_dims()->Assign(dims.begin(), dims.end());
  tensor.set_raw_data(bytes);
  return tensor;
}

onnx::TensorProto FloatTensor(std::string_view name, const std::vector<float>& values) {
  return RawTensor(name, onnx::TensorProto::FLOAT, {std::ssize(values)}, BytesOf(values));
}

onnx::TensorProto NoiseTensor(std::string_view name, const std::vector<int64_t>& dims,
                              unsigned seed) {
  const int64_t count = std::reduce(dims.begin(), dims.end(), int64_t{1}, std::multiplies());
  return RawTensor(name, onnx::TensorProto::FLOAT, dims, BytesOf(Noise(count, seed)));
}

void SetExternalKey(onnx::TensorProto& tensor, std::string_view key, std::string_view value) {
  google::protobuf::erase_if(*tensor.mutable_external_data(),
                             [&](const auto& entry) { return entry.key() == key; });
  onnx::StringStringEntryProto& entry = *tensor.add_external_data();
  entry.set_key(key);
  entry.set_value(value);
}

std::string ExternalKey(const onnx::TensorProto& tensor, std::string_view key) {
  for (const auto& entry : tensor.external_data()) {
    if (entry.key() == key) return entry.value();
  }
  return "";
}

std::string MakeExternal(onnx::TensorProto& tensor, std::string_view location, uint64_t offset) {
  std::string bytes = tensor.raw_data();
  tensor.clear_raw_data();
  tensor.set_data_location(onnx::TensorProto::EXTERNAL);
  SetExternalKey(tensor, "location", location);
  SetExternalKey(tensor, "offset", absl::StrCat(offset));
  return bytes;
}

onnx::ModelProto MatMulChain(int layers, int64_t width) {
  std::string text =
      absl::StrCat("g (float[1,", width, "] h0) => (float[1,", width, "] h", layers, ") {");
  for (int i = 0; i < layers; ++i) {
    absl::StrAppend(&text, " h", i + 1, " = MatMul(h", i, ", w", i, ")");
  }
  onnx::ModelProto model = ParseModel(text + "}");
  for (int i = 0; i < layers; ++i) {
    *model.mutable_graph()->add_initializer() =
        NoiseTensor(absl::StrCat("w", i), {width, width}, i);
  }
  return model;
}

onnx::ModelProto NestedIfs(int depth) {
  std::string body = absl::StrCat("y", depth, " = Neg(x)");
  for (int i = depth; i > 0; --i) {
    body = absl::StrCat("y", i - 1, " = If(c) <then_branch = a () => (float[1] y", i, ") {", body,
                        "}, else_branch = b () => (float[1] e) { e = Abs(x) }>");
  }
  return ParseModel(absl::StrCat("g (bool c, float[1] x) => (float[1] y0) {", body, "}"));
}

}  // namespace onnxmill
