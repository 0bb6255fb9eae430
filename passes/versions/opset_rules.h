// What each version of each operator changed, as far as a node has to change with it.
//
// An operator needs no rule for a version that only added types, or attributes, inputs and outputs
// whose absence means what the older version did. Going up, such a node stays as it is. Going down,
// the converter drops the additions if they are unused, and the checker judges the types.

#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "passes/versions/crossing.h"

namespace onnxmill {

struct OpsetRule {
  using Function = absl::Status (*)(Crossing&);

  int64_t version;            // The one that made the change.
  std::string_view op_types;  // Separated by spaces.
  Function up;
  Function down;
};

// Null if the operator needs none.
OpsetRule::Function FindOpsetRule(std::string_view op_type, int64_t version, Direction direction);

// The rules, by subject.
std::span<const OpsetRule> OperandRules();
std::span<const OpsetRule> ReshapeRules();
std::span<const OpsetRule> AxisRules();
std::span<const OpsetRule> SamplingRules();
std::span<const OpsetRule> PoolingRules();
std::span<const OpsetRule> LegacyRules();
std::span<const OpsetRule> WithdrawnOperatorRules();
std::span<const OpsetRule> NewOperatorRules();

// Going down, in simpler operators.
absl::Status WrittenOut(Crossing& c);

// For an operator that runtimes had before ONNX did, with the same meaning.
inline absl::Status BecameStandard(Crossing& /*c*/) { return absl::OkStatus(); }

// For a version that cannot be crossed in some direction.
inline absl::Status Incompatible(Crossing& /*c*/) {
  return Refuse("the two versions of the operator compute different things");
}

}  // namespace onnxmill
