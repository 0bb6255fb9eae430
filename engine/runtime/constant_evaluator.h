// Works out the results of nodes whose inputs are all constants, without holding weights in memory.

#pragma once

#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "engine/analysis/analysis.h"
#include "engine/runtime/kernel.h"
#include "engine/tensor/permuted_payload.h"
#include "engine/tensor/spill.h"

namespace onnxmill {

class ConstantEvaluator {
 public:
  explicit ConstantEvaluator(Spill& spill) : spill_(spill) {}

  // Whether its result only describes its input anew, and so takes no memory at any size.
  static bool IsLazy(const Node& node, const Analysis& analysis);

  // One tensor for each output that is not omitted. A node that cannot be evaluated is a
  // CANNOT_CONVERT error; any other error is a file's.
  absl::StatusOr<std::vector<Tensor>> Evaluate(const Node& node, const Analysis& analysis);

  // The one result of a node that makes a small tensor from small constants. Empty for any other
  // node, and for one that cannot be evaluated.
  absl::StatusOr<std::optional<Tensor>> EvaluateIfSmall(const Node& node, const Analysis& analysis);

 private:
  absl::StatusOr<PayloadPtr> Describe(const Node& node, const Tensor& input,
                                      const Analysis& analysis);
  // A copy, in memory if it is small and in the scratch file if not.
  absl::StatusOr<PayloadPtr> Store(const Payload& payload);

  Spill& spill_;
  KernelCache kernels_;
  Permuter permuter_;
  // How much work lies between each lazy payload and its file.
  absl::flat_hash_map<PayloadPtr, int> depths_;
};

}  // namespace onnxmill
