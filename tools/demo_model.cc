// Writes a small image classifier with random weights to stdout, for `make demo`.

#include <cmath>
#include <cstdint>
#include <iostream>
#include <random>
#include <vector>

#include "onnx/defs/parser.h"

namespace {

constexpr char kNetwork[] = R"(
  <ir_version: 8, opset_import: ["" : 17], producer_name: "onnxmill demo">
  classifier (float[batch, 3, 32, 32] image) => (float[batch, 10] scores) {
    features = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (image, filters)
    active = Relu(features)
    flat = Flatten(active)
    hidden = MatMul(flat, dense)
    squashed = Tanh(hidden)
    logits = MatMul(squashed, head)
    scores = Softmax(logits)
  })";

void AddWeight(onnx::GraphProto& graph, const char* name, const std::vector<int64_t>& dims,
               float fan_in, std::mt19937& random) {
  onnx::TensorProto& tensor = *graph.add_initializer();
  tensor.set_name(name);
  tensor.set_data_type(onnx::TensorProto::FLOAT);
  int64_t count = 1;
  for (const int64_t dim : dims) {
    tensor.add_dims(dim);
    count *= dim;
  }
  std::normal_distribution<float> value(0, 1 / std::sqrt(fan_in));
  for (int64_t i = 0; i < count; ++i) tensor.add_float_data(value(random));
}

}  // namespace

int main() {
  onnx::ModelProto model;
  if (!onnx::OnnxParser::Parse(model, kNetwork).IsOK()) return 1;
  std::mt19937 random(1);
  AddWeight(*model.mutable_graph(), "filters", {32, 3, 3, 3}, 27, random);
  AddWeight(*model.mutable_graph(), "dense", {8192, 512}, 8192, random);
  AddWeight(*model.mutable_graph(), "head", {512, 10}, 512, random);
  return model.SerializeToOstream(&std::cout) ? 0 : 1;
}
