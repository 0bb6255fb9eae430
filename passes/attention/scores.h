// Finds what happens to the scores of an attention between its two MatMuls.

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/error.h"
#include "engine/analysis/analysis.h"

namespace onnxmill {

// A step on the way from the product of queries and keys to the Softmax.
struct ScoreStep {
  enum class Kind : uint8_t {
    kScale,  // By `number`.
    kAdd,    // The node's other input.
    kHide,   // A Where puts `number` in the place of some.
    kFloor,  // A Max with the lowest number.
  };

  Kind kind;
  const Node* node;
  size_t operand;  // Where the node takes the scores.
  double number = 0;
};

struct Scores {
  Node* product = nullptr;       // Of the queries and the keys.
  std::vector<ScoreStep> steps;  // In their order.
  Node* mixture = nullptr;       // The MatMul with the values.
  DataType type = DataType::kFloat;
  // Empty if every value on the way has them in one axis with the batch.
  std::optional<int64_t> heads;
  bool is_softmax_in_float32 = false;
  // A row that sees nothing gives zeros, and not NaN.
  bool zeroes_nans = false;
};

// The message of a CANNOT_CONVERT error is a clause that says why it is no such attention.
absl::StatusOr<Scores> FindScoresAround(Node& softmax, const Analysis& analysis);

}  // namespace onnxmill
