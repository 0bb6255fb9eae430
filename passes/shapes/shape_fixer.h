#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "passes/pass.h"

namespace onnxmill {

using Dimension = onnx::TensorShapeProto::Dimension;

// A dimension of -1, or without a size, can be anything.
inline bool IsDynamic(const Dimension& dim) { return !dim.has_dim_value() || dim.dim_value() < 0; }

// Gives sizes to dimensions of a model's inputs, and works out what follows from them.
class ShapeFixer {
 public:
  ShapeFixer(Model& model, PassContext& context) : model_(model), context_(context) {}

  // `dim` belongs to an input. If it is a symbol, that symbol gets the size everywhere.
  absl::Status FixDimension(Dimension& dim, int64_t size);
  absl::Status FixSymbol(const std::string& symbol, int64_t size);

  // Infers every recorded shape afresh. Refuses, naming the node, if one cannot take the new sizes.
  absl::Status Finish();

 private:
  // Puts sizes in place of symbols, and drops what a resized input casts doubt on.
  void Update(onnx::TypeProto& type, bool is_fed);

  Model& model_;
  PassContext& context_;
  std::map<std::string, int64_t, std::less<>> symbols_;
  // Whether a size that was already fixed has changed, so that no recorded size can be trusted.
  bool resized_ = false;
};

}  // namespace onnxmill
