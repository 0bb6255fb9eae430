#include "engine/onnx/size_rules.h"

#include <array>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/ir/types.h"

namespace onnxmill {
namespace {

using Objection = std::optional<std::string>;
using DeclaredShape = onnx::TensorShapeProto;

const DeclaredShape* InputShape(const onnx::InferenceContext& node, size_t index) {
  return index < node.getNumInputs() ? ShapeOf(node.getInputType(index)) : nullptr;
}

std::optional<uint64_t> ElementsOf(const DeclaredShape* shape) {
  if (shape == nullptr) return std::nullopt;
  std::vector<int64_t> dims;
  for (const auto& dim : shape->dim()) dims.push_back(dim.has_dim_value() ? dim.dim_value() : -1);
  return ElementCount(dims);
}

int64_t IntOf(const onnx::InferenceContext& node, const char* name, int64_t otherwise) {
  const onnx::AttributeProto* attribute = node.getAttribute(name);
  return attribute != nullptr ? attribute->i() : otherwise;
}

Objection Mismatch(std::string_view what, std::optional<int64_t> given,
                   std::optional<int64_t> needed) {
  if (!given || !needed || *given == *needed) return std::nullopt;
  return absl::StrCat("its input has ", *given, " ", what, ", but it is made for ", *needed);
}

Objection Reshape(onnx::InferenceContext& node) {
  const DeclaredShape* from = InputShape(node, 0);
  const DeclaredShape* to = ShapeOf(node.getOutputType(0));
  if (!ElementsOf(from) || !ElementsOf(to) || ElementsOf(from) == ElementsOf(to)) {
    return std::nullopt;
  }
  return absl::StrCat("it cannot reshape ", FormatShape(*from), " to ", FormatShape(*to));
}

Objection Conv(onnx::InferenceContext& node) {
  std::optional<int64_t> channels = DimOf(InputShape(node, 1), 1);
  if (channels && __builtin_mul_overflow(*channels, IntOf(node, "group", 1), &*channels)) {
    channels.reset();
  }
  return Mismatch("channels", DimOf(InputShape(node, 0), 1), channels);
}

Objection ConvTranspose(onnx::InferenceContext& node) {
  return Mismatch("channels", DimOf(InputShape(node, 0), 1), DimOf(InputShape(node, 1), 0));
}

Objection Gemm(onnx::InferenceContext& node) {
  const std::optional<int64_t> bias_rows = DimOf(InputShape(node, 2), -2);
  if (const Objection rows = Mismatch("rows", DimOf(ShapeOf(node.getOutputType(0)), 0), bias_rows);
      rows && bias_rows != 1) {
    return rows;
  }
  return Mismatch("columns", DimOf(InputShape(node, 0), IntOf(node, "transA", 0) != 0 ? 0 : 1),
                  DimOf(InputShape(node, 1), IntOf(node, "transB", 0) != 0 ? 1 : 0));
}

Objection Recurrent(onnx::InferenceContext& node) {
  const int64_t batch_axis = IntOf(node, "layout", 0) == 0 ? 1 : 0;
  const Objection batch = Mismatch("sequences", DimOf(InputShape(node, 0), batch_axis),
                                   DimOf(InputShape(node, 5), batch_axis));
  return batch ? batch
               : Mismatch("features", DimOf(InputShape(node, 0), 2), DimOf(InputShape(node, 1), 2));
}

// Constant sizes often include the batch, and then samples would be dropped or repeated.
Objection Resize(onnx::InferenceContext& node) {
  const DeclaredShape* from = InputShape(node, 0);
  if (from == nullptr || from->dim_size() < 3 || node.getNumInputs() < 4 ||
      node.getInputData(3) == nullptr) {
    return std::nullopt;
  }
  return Mismatch("samples", DimOf(from, 0), DimOf(ShapeOf(node.getOutputType(0)), 0));
}

Objection Gather(onnx::InferenceContext& node) {
  const std::optional<int64_t> size = DimOf(InputShape(node, 0), IntOf(node, "axis", 0));
  const onnx::TensorProto* tensor = node.getInputData(1);
  if (!size || tensor == nullptr || tensor->data_type() != onnx::TensorProto::INT64) {
    return std::nullopt;
  }
  std::vector<int64_t> indices(tensor->raw_data().size() / sizeof(int64_t));
  tensor->raw_data().copy(reinterpret_cast<char*>(indices.data()),
                          indices.size() * sizeof(int64_t));
  indices.insert(indices.end(), tensor->int64_data().begin(), tensor->int64_data().end());
  for (const int64_t index : indices) {
    if (index < -*size || index >= *size) {
      return absl::StrCat("it reads index ", index, " of ", *size);
    }
  }
  return std::nullopt;
}

Objection WindowFits(onnx::InferenceContext& node) {
  const DeclaredShape* output = ShapeOf(node.getOutputType(0));
  for (int axis = 2; output != nullptr && axis < output->dim_size(); ++axis) {
    if (DimOf(output, axis).value_or(1) <= 0) return "its input is smaller than its kernel";
  }
  return std::nullopt;
}

Objection LayerNormalization(onnx::InferenceContext& node) {
  const std::optional<int64_t> scales = DimOf(InputShape(node, 1), -1);
  return scales == 1 ? std::nullopt : Mismatch("features", DimOf(InputShape(node, 0), -1), scales);
}

struct Rule {
  std::string_view op_type;
  Objection (*check)(onnx::InferenceContext&);
};

constexpr auto kRules = std::to_array<Rule>({
    {"AveragePool", WindowFits},
    {"Conv", Conv},
    {"Conv", WindowFits},
    {"ConvTranspose", ConvTranspose},
    {"Gather", Gather},
    {"Gemm", Gemm},
    {"GRU", Recurrent},
    {"LSTM", Recurrent},
    {"LayerNormalization", LayerNormalization},
    {"MaxPool", WindowFits},
    {"Reshape", Reshape},
    {"Resize", Resize},
    {"RNN", Recurrent},
});

}  // namespace

Objection SizeObjection(std::string_view op_type, onnx::InferenceContext& node) {
  for (const Rule& rule : kRules) {
    if (rule.op_type != op_type) continue;
    if (Objection objection = rule.check(node)) return objection;
  }
  return std::nullopt;
}

}  // namespace onnxmill
