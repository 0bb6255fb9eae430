// Builds models with ONNX's own classes, apart from the code under test.

#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "onnx/onnx_pb.h"

namespace onnxmill {

// ONNX's text format. Without a header, the model has IR 8 and opset 17.
onnx::ModelProto ParseModel(std::string_view text);
onnx::ModelProto LoadModel(const std::filesystem::path& path);

// The graphs and functions in the text format, with all tensors in one encoding.
std::string GraphText(onnx::ModelProto model);

// Between -1 and 1.
std::vector<float> Noise(size_t count, unsigned seed = 1);

template <typename Element>
std::string BytesOf(const std::vector<Element>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Element)};
}

onnx::TensorProto RawTensor(std::string_view name, int type, const std::vector<int64_t>& dims,
                            std::string_view bytes);
onnx::TensorProto FloatTensor(std::string_view name, const std::vector<float>& values);
onnx::TensorProto NoiseTensor(std::string_view name, const std::vector<int64_t>& dims,
                              unsigned seed = 1);

// Points a tensor at external data, and returns the raw_data that it had.
std::string MakeExternal(onnx::TensorProto& tensor, std::string_view location, uint64_t offset = 0);
void SetExternalKey(onnx::TensorProto& tensor, std::string_view key, std::string_view value);
// Empty if it has none.
std::string ExternalKey(const onnx::TensorProto& tensor, std::string_view key);

// y = x * w0 * w1 * ..., with weights of `width` by `width`.
onnx::ModelProto MatMulChain(int layers, int64_t width);

// `depth` Ifs inside each other.
onnx::ModelProto NestedIfs(int depth);

}  // namespace onnxmill
