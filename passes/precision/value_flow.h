// What the analyses of precision ask about a node.

#pragma once

#include <algorithm>
#include <initializer_list>
#include <span>
#include <string_view>

#include "passes/bridge/element_types.h"

namespace onnxmill {

inline bool IsAnyOf(const Node& node, std::initializer_list<std::string_view> op_types) {
  return std::ranges::find(op_types, node.op_type()) != op_types.end();
}

// Its outputs hold values of its inputs, as they are.
inline bool MovesValues(const Node& node) {
  return IsAnyOf(
      node, {"Cast",           "CastLike",  "Concat",   "Expand",  "Flatten", "Gather",
             "GatherElements", "GatherND",  "Identity", "Pad",     "Reshape", "ScatterElements",
             "ScatterND",      "Slice",     "Split",    "Squeeze", "Tile",    "Transpose",
             "Trilu",          "Unsqueeze", "Where"});
}

template <typename Visit>
void ForEachFloat(std::span<Value* const> values, const ElementTypes& types, Visit visit) {
  for (const Value* value : values) {
    if (types.Holds(value, DataType::kFloat)) visit(*value);
  }
}

}  // namespace onnxmill
