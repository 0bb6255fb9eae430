// What the forms of an int8 layer have in common. They are written into a clone of the model, so
// that several choices of layers can be tried.

#pragma once

#include <span>
#include <tuple>

#include "engine/rewrite/builder.h"
#include "passes/quantization/study.h"

namespace onnxmill {

class Int8Writer {
 public:
  Int8Writer(Model& copy, const CloneMap& clone, ConstantReader& reader)
      : copy_(copy), clone_(clone), analysis_(copy, reader) {}

  template <typename Part>
  auto* operator[](const Part* part) const {
    return clone_[part];
  }
  // Its new nodes go before `node`, and are named after `namesake`.
  Builder Before(Node& node, const Value* namesake) {
    return {analysis_, node.graph(), &node, namesake};
  }
  Analysis& analysis() { return analysis_; }

  // The layer's input, divided by its factors if it has any.
  Value* SmoothedInput(const Int8Layer& layer);

  // A constant that belongs to the layer's weight. Layers that round one weight alike share it.
  Value* WeightPart(const Int8Layer& layer, std::string_view role, const Tensor& content);

  // Less the mean error of the weight. Zeros stand in for a bias that it lacks.
  static Floats CorrectedBias(const Int8Layer& layer);

  // Replaces an input. What it was goes in the end, if nothing else needs it.
  void SetInput(Node& node, size_t index, Value* value);
  void Finish();

 private:
  Model& copy_;
  const CloneMap& clone_;
  Analysis analysis_;
  absl::flat_hash_map<std::tuple<const Value*, const Graph*, Floats>, Value*> smoothed_;
  absl::flat_hash_map<std::tuple<const Value*, std::string, bool, bool, Floats>, Value*> parts_;
  std::vector<Value*> replaced_;
};

template <typename Element>
Tensor TensorOf(DataType type, std::span<const int64_t> dims, const std::vector<Element>& values) {
  return {type, dims,
          MemoryPayload(
              {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Element)})};
}

inline Tensor Zeros(DataType type, std::span<const int64_t> dims) {
  return {type, dims, MemoryPayload(std::string(RawSize(type, *ElementCount(dims)), '\0'))};
}

}  // namespace onnxmill
