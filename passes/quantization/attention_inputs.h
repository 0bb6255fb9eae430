// Which output channels of which layers become the keys and the values of an attention.

#pragma once

#include <cstdint>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "engine/analysis/analysis.h"

namespace onnxmill {

struct ChannelRange {
  int64_t begin;
  int64_t end;

  bool operator==(const ChannelRange&) const = default;
};

// Where a layer's channels are not split into ranges, each of these is all of them.
struct KeysAndValues {
  std::optional<ChannelRange> keys;
  std::optional<ChannelRange> values;
};
using AttentionInputs = absl::flat_hash_map<const Node*, KeysAndValues>;

// For fused operators, and for attention that is spelled out.
AttentionInputs FindAttentionInputs(const Model& model, const Analysis& analysis);

}  // namespace onnxmill
