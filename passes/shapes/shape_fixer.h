#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "engine/ir/types.h"
#include "engine/onnx/records.h"
#include "passes/pass.h"

namespace onnxmill {

// Gives sizes to dimensions of a model's inputs, and works out what follows from them.
class ShapeFixer {
 public:
  ShapeFixer(Model& model, PassContext& context);

  // `dim` belongs to an input. If it is a symbol, that symbol gets the size everywhere.
  absl::Status FixDimension(DeclaredDim& dim, int64_t size);
  absl::Status FixSymbol(const std::string& symbol, int64_t size);

  // Infers every recorded shape afresh. Refuses, naming the node, if one cannot take the new sizes.
  absl::Status Finish();

 private:
  // Gives the inputs' symbols their sizes.
  absl::Status UpdateInputs();
  // Drops from another declaration what may no longer hold. A symbol becomes its size only where
  // the declaration `is_promise`: an inaccurate one was harmless, but runtimes fold a size.
  void Update(onnx::TypeProto& type, bool is_promise) const;
  absl::StatusOr<Records> Infer();
  // Swaps the inputs' types with `other_input_types_`.
  void SwapInputTypes();

  Model& model_;
  PassContext& context_;
  std::vector<onnx::TypeProto> other_input_types_;  // At first, those that the model came with.
  std::map<std::string, int64_t, std::less<>> symbols_;
  // Whether a size that was already fixed has changed, so that no recorded size can be trusted.
  bool resized_ = false;
};

}  // namespace onnxmill
