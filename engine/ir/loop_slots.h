// Loop and Scan carry states from one trip of their body to the next:
//
//   node's inputs      Loop: count, condition, states     Scan: (lengths), states, scanned
//   body's inputs      Loop: trip, condition, states      Scan: states, slices
//   body's outputs     Loop: condition, states, slices    Scan: states, slices
//   node's outputs     states, stacked slices
//
// Only a Scan before opset 9 has the lengths.

#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "engine/ir/graph.h"

namespace onnxmill {

// Where the states begin in each list. In a faulty model, a list may be too short for them.
struct LoopSlots {
  size_t input;
  size_t body_input;
  size_t body_output;
  size_t states;

  // Whether the body gets the number of the trip and a condition, and returns a condition.
  bool has_condition() const { return body_output > 0; }
};

// Empty for any other operator.
inline std::optional<LoopSlots> LoopSlotsOf(const Node& node) {
  if (!node.is("Loop") && !node.is("Scan")) return std::nullopt;
  LoopSlots slots =
      node.is("Loop") ? LoopSlots{2, 2, 1} : LoopSlots{node.graph().opset() < 9 ? 1U : 0U, 0, 0};
  const int64_t after = std::ssize(node.inputs()) - static_cast<int64_t>(slots.input);
  slots.states = std::max<int64_t>(
      after - std::clamp<int64_t>(node.Int("num_scan_inputs", 0), 0, INT32_MAX), 0);
  return slots;
}

}  // namespace onnxmill
