// Finds the queries, keys and values of an attention, as far back as they are only rearranged.

#pragma once

#include <cstdint>
#include <optional>

#include "passes/attention/head_layout.h"
#include "passes/attention/scores.h"

namespace onnxmill {

// The Concats that append new keys and values to a cache.
struct CacheAppends {
  Node* keys;
  Node* values;
};

struct AttentionOperands {
  HeadTrace queries;
  // With a cache, these are the new ones.
  HeadTrace keys;
  HeadTrace values;
  double scale_of_cache = 1;  // What the keys are multiplied by after it.
  std::optional<CacheAppends> cache;
};

// With `takes_groups`, keys and values may have fewer heads than the queries. The message of a
// CANNOT_CONVERT error is a clause.
absl::StatusOr<AttentionOperands> FindOperandsOf(const Scores& scores, bool takes_groups,
                                                 const Analysis& analysis);

}  // namespace onnxmill
