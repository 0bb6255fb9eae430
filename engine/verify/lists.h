// Outputs whose rows a NonMaxSuppression, a TopK or a threshold has chosen. The least rounding may
// change their order, or add a row at the threshold, so the rows of two models are matched as sets.

#pragma once

#include <optional>
#include <span>

#include "absl/status/status.h"
#include "engine/ir/tensor.h"
#include "engine/verify/task_figures.h"

namespace onnxmill {

// One such output of both models, for one sample.
struct ListPair {
  Tensor expected;
  Tensor actual;
  bool runs_along_last_axis;
  // Once they are matched: the rows that only one model has, weighed by their confidence or else by
  // their rank.
  std::optional<LostShare> rows;
};

// Leaves in each list the rows that both models have, each at the place of its match. Lists of the
// same lengths, such as boxes, scores and labels, are the columns of one. It leaves alone a pair
// whose shapes or types do not fit a list.
absl::Status MatchLists(std::span<ListPair> lists);

}  // namespace onnxmill
