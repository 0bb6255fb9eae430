// What the static and the dynamic form have in common. Both edit a clone of the layers' model.

#pragma once

#include <span>
#include <tuple>

#include "engine/edit/builder.h"
#include "passes/quantization/integer_layers.h"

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
  Value* SmoothedInput(const IntegerLayer& layer);

  // A constant that belongs to the layer's weight. Layers that round one weight alike share it.
  Value* WeightPart(const IntegerLayer& layer, std::string_view role, const Tensor& content);

  // Stores the layer's codes as the rows of `table`, whose Gathers then read those.
  void Tie(const IntegerLayer& layer, const Weight& table);
  // Those codes, with a row or with a column for each output. Null unless the layer has them.
  Value* TiedCodes(const IntegerLayer& layer, bool as_rows);

  // The layer's bias, or zeros, less the mean error that rounding its weight makes.
  static Floats CorrectedBias(const IntegerLayer& layer);
  // The node that takes the layer's bias, and at which input. Null for a MatMul that has none.
  std::pair<Node*, size_t> BiasSlotOf(const IntegerLayer& layer) const;

  // Replaces an input. Finish removes the old one, if nothing else needs it.
  void SetInput(Node& node, size_t index, Value* value);
  void Finish();

 private:
  Model& copy_;
  const CloneMap& clone_;
  Analysis analysis_;
  absl::flat_hash_map<std::tuple<const Value*, const Graph*, Form::Input, Floats>, Value*>
      smoothed_;
  absl::flat_hash_map<std::tuple<const Value*, std::string, bool, bool, Floats>, Value*> parts_;
  // By the weight, and its scales.
  absl::flat_hash_map<std::pair<const Value*, Floats>, Value*> tied_;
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
