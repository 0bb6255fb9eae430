// The one place that says what an input, an output or an axis is for. The graph tells where it can,
// and else the whole words of a name: "attentionMask" is a mask, and "masked_image" is not.

#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "engine/samples/model_inputs.h"

namespace onnxmill {

// For a tensor. It reads the name, the type and `table_rows`.
v1::Role RoleOf(const ModelInput& input);

// Whether a sample's other inputs tell what one of this role holds.
bool FollowsFromOtherInputs(v1::Role role);

struct OutputRole {
  v1::Role role = v1::ROLE_UNSPECIFIED;
  std::string fed_to;  // For a cache or a state: the input that takes it back.
  // Whether some of its values come from a Sigmoid or a Softmax, so that those near 0 mean little.
  bool holds_confidences = false;
  bool is_a_ranking = false;  // A list along its last axis, as a TopK gives one.
};

// `inputs` are those of its model. Probabilities show only in their values, so it never says those.
OutputRole RoleOf(const Value& output, std::span<const ModelInput> inputs);

// A total length is that of the past tokens and the new ones.
enum class AxisRole : uint8_t {
  kOther,
  kBatch,
  kTotalLength,
  kPastLength,
  kChannels,
  kHeight,
  kWidth,
  kLength
};

// By the name of a dynamic dimension. The beginning of a word will do, as in "batchsize".
AxisRole RoleOfAxis(std::string_view name);

}  // namespace onnxmill
