#pragma once

#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "engine/rewrite/edit_context.h"

namespace onnxmill {

// Gives tensors another floating-point type, or int32 where that holds them, lazily. What that
// loses goes into the report, and tensors that shared their bytes still do.
class RoundedTensors {
 public:
  // Each tensor is counted under `counter`.
  RoundedTensors(DataType to, std::string_view counter, EditContext& context)
      : to_(to), counter_(counter), context_(context) {}

  Tensor Of(const Tensor& tensor, std::string_view name);

  // Whether it has a finite value past the new type's range. Reads all of it.
  bool Clamps(const Tensor& tensor) const;

 private:
  DataType to_;
  std::string_view counter_;
  EditContext& context_;
  absl::flat_hash_map<PayloadPtr, PayloadPtr> rounded_;
};

}  // namespace onnxmill
