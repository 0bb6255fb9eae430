#include "engine/onnx/disputes.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "engine/ir/types.h"
#include "onnx/defs/tensor_proto_util.h"

namespace onnxmill {
namespace {

int64_t EntryOf(const onnx::InferenceContext& node, const char* list, int index,
                int64_t otherwise) {
  const onnx::AttributeProto* attribute = node.getAttribute(list);
  return attribute != nullptr && index < attribute->ints_size() ? attribute->ints(index)
                                                                : otherwise;
}

// With ceil_mode, inference counts a last window that starts in the end padding.
bool CountsAWindowTooMany(const onnx::InferenceContext& node, int axis, int64_t size,
                          int64_t windows) {
  const onnx::AttributeProto* ceil_mode = node.getAttribute("ceil_mode");
  if (axis < 2 || ceil_mode == nullptr || ceil_mode->i() == 0) return false;
  // In floating point, so that no attribute can overflow it.
  return static_cast<double>(windows - 1) *
             static_cast<double>(EntryOf(node, "strides", axis - 2, 1)) >=
         static_cast<double>(size) + static_cast<double>(EntryOf(node, "pads", axis - 2, 0));
}

// Of a Resize or an Upsample, for each axis; empty if they are not given or not known.
Floats ScalesOf(const onnx::InferenceContext& node, int rank) {
  Floats scales;
  const size_t index = node.getNumInputs() > 2 ? 2 : 1;
  if (const onnx::AttributeProto* list = node.getAttribute("scales")) {
    scales.assign(list->floats().begin(), list->floats().end());
  } else if (index < node.getNumInputs() && node.getInputData(index) != nullptr) {
    scales = onnx::ParseData<float>(node.getInputData(index));
  }
  if (node.getAttribute("axes") == nullptr || scales.empty()) return scales;
  Floats all(rank, 1);
  for (int i = 0; const float scale : scales) {
    const int64_t axis = EntryOf(node, "axes", i++, rank);
    if (axis >= -rank && axis < rank) all[axis < 0 ? axis + rank : axis] = scale;
  }
  return all;
}

// For inputs in three axes, inference takes a width that it does not know for 0.
bool ForgetWidthsOfZero(onnx::InferenceContext& node) {
  bool has_zeros = false;
  for (size_t i = 0; i < node.getNumOutputs(); ++i) {
    onnx::TensorShapeProto* shape = MutableShape(*node.getOutputType(i));
    if (DimOf(shape, -1) != 0) continue;
    shape->mutable_dim()->rbegin()->Clear();
    has_zeros = true;
  }
  return has_zeros;
}

}  // namespace

const onnx::OpSchema* SchemaForNegativeAxes(const onnx::OpSchema& schema,
                                            const onnx::InferenceContext& node) {
  if (schema.since_version() >= 11 || !schema.domain().empty()) return nullptr;
  const onnx::AttributeProto* axis = node.getAttribute("axis");
  const onnx::AttributeProto* axes = node.getAttribute("axes");
  const bool has_negative =
      (axis != nullptr && axis->i() < 0) ||
      (axes != nullptr && std::ranges::any_of(axes->ints(), [](int64_t it) { return it < 0; }));
  const onnx::OpSchema* later =
      has_negative ? onnx::OpSchemaRegistry::Schema(schema.Name(), 11) : nullptr;
  const bool means_the_same = later != nullptr && later->since_version() == 11 &&
                              !later->deprecated() && later->max_input() == schema.max_input();
  return means_the_same ? later : nullptr;
}

bool ForgetDisputedSizes(const onnx::OpSchema& schema, onnx::InferenceContext& node) {
  if (schema.Name() == "Attention") return ForgetWidthsOfZero(node);
  const bool resizes = schema.Name() == "Resize" || schema.Name() == "Upsample";
  if (!resizes && !schema.attributes().contains("ceil_mode")) return false;
  const onnx::TensorShapeProto* from = ShapeOf(node.getInputType(0));
  const onnx::TensorShapeProto* to = ShapeOf(node.getOutputType(0));
  if (from == nullptr || to == nullptr) return false;
  const Floats scales = resizes ? ScalesOf(node, to->dim_size()) : Floats();
  bool has_disputes = false;
  for (int axis = 0; axis < to->dim_size(); ++axis) {
    const std::optional<int64_t> size = DimOf(from, axis);
    const std::optional<int64_t> inferred = DimOf(to, axis);
    if (!size || !inferred) continue;
    // Runtimes multiply in float32, where 10 x 0.7 is 7. In float64 it is just below.
    const bool is_disputed =
        std::cmp_less(axis, scales.size())
            ? std::floor(scales[axis] * static_cast<float>(*size)) != static_cast<double>(*inferred)
            : CountsAWindowTooMany(node, axis, *size, *inferred);
    for (size_t i = 0; is_disputed && i < node.getNumOutputs(); ++i) {
      onnx::TensorShapeProto* shape = MutableShape(*node.getOutputType(i));
      if (shape != nullptr && axis < shape->dim_size()) shape->mutable_dim(axis)->Clear();
    }
    has_disputes |= is_disputed;
  }
  return has_disputes;
}

}  // namespace onnxmill
