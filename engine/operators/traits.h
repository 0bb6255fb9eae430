// The facts about operators that passes decide by. traits.cc has one row for each operator of ONNX
// and of ONNX Runtime.

#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/ir/node.h"

namespace onnxmill {

enum Trait : uint32_t {
  // Each element of the result comes from the elements at that place in the broadcast inputs.
  kElementwise = 1 << 0,
  // The first output has the dims of the first input.
  kKeepsDims = 1 << 1,
  // The first output has the rank of the first input.
  kKeepsRank = 1 << 19,
  // It gives its input's elements other dims, and keeps their order.
  kReshapes = 1 << 2,
  kCasts = 1 << 3,
  // It has two inputs, and gives the same bits either way round.
  kCommutes = 1 << 4,
  // Two runs on the same inputs may differ.
  kRandom = 1 << 5,
  // It looks at its input's dims, and at none of its elements.
  kReadsOnlyDims = 1 << 6,
  // Its second input is a list of places in its first.
  kLooksUp = 1 << 7,
  // It is a layer with learned weights, so what it reads is no index or size.
  kAppliesWeights = 1 << 8,
  // Its scales and zero points are those of a stored weight.
  kRestoresWeight = 1 << 9,
  // Its parameters have different type variables, but inference ties one to another.
  kTiesTypes = 1 << 10,

  // It works on the axes that it is given, and keeps them with `keepdims`.
  kReduces = 1 << 20,
  // Its place tells a runtime what to compute in integers, so no rule moves or merges it.
  kMarksQuantization = 1 << 21,
  // Its integer results are sizes, counts or indices.
  kCounts = 1 << 22,
  // Between pairs of QuantizeLinear and DequantizeLinear, ONNX Runtime computes it in integers,
  kHasIntegerKernel = 1 << 23,
  // or moves the integers of its first input, if both pairs have one grid.
  kMovesIntegers = 1 << 24,
  // It is a layer that multiplies 8-bit integers.
  kIsIntegerLayer = 1 << 25,
  // It multiplies or adds up, so its integers may be far larger than those that it reads.
  kGrowsIntegers = 1 << 26,
  // The first output has the highest rank of all inputs.
  kKeepsHighestRank = 1 << 27,
  // The least change of its input may change its result outright.
  kJumps = 1 << 28,
  // It is a whole attention, which holds a score for each query, key and head while it runs.
  kAttends = 1 << 29,

  // The rest tell what becomes of a number that is too large or too small for float16.
  // A very low input, such as an attention mask, gives a result that is as far from zero.
  kCarriesMask = 1 << 11,
  kKeepsLarge = 1 << 12,
  // A tiny input gives a tiny or a huge result.
  kKeepsSmall = 1 << 13,
  kSquares = 1 << 14,
  kSums = 1 << 15,
  // It adds up or multiplies many integers.
  kTotalsIntegers = 1 << 16,
  // Arithmetic that can turn a position into an angle, and the functions that take one.
  kScalesPositions = 1 << 17,
  kTakesAngle = 1 << 18,
};

// A set of input indices. The last bit stands for itself and all after it.
struct Operands {
  uint32_t bits = 0;

  bool contains(size_t index) const { return ((bits >> std::min<size_t>(index, 31)) & 1) != 0; }
};

// How an operator reads its weight.
enum class WeightUse : uint8_t { kNone, kMatrix, kFilters, kTransposedFilters, kTable, kRecurrent };

struct Traits {
  uint32_t flags = 0;  // Of Trait.
  // The outputs hold values of these inputs as they are, and nothing else.
  Operands moved;
  // Shape inference or ONNX Runtime's loader reads the values of these.
  Operands shape;
  // These decide an index, a count, a key or a quantization grid.
  Operands steering;
  // Of a very low number in these, the operator needs to know only that it is one.
  Operands masks;
  WeightUse weight = WeightUse::kNone;
  // The attribute that sets the type of the output.
  std::string_view type_attribute;
};

// Null for an operator without a row.
const Traits* FindTraits(std::string_view op_type);

// Those that have a row, sorted.
std::vector<std::string> KnownOperators();

// By the operator's name, in any domain: ONNX Runtime has its own versions of several, with the
// same inputs. An unknown operator has no trait.
const Traits& TraitsOf(const Node& node);

// Whether the node has at least one of `flags`.
inline bool Has(const Node& node, uint32_t flags) { return (TraitsOf(node).flags & flags) != 0; }
inline bool MovesValues(const Node& node) { return TraitsOf(node).moved.bits != 0; }

// Whether it is a layer whose input and weight are both integers, or both restored from those.
bool ComputesInIntegers(const Node& node);

// Where a layer of the default domain has its weight.
struct WeightSlot {
  WeightUse use;
  size_t input;
  // The axis that counts the result's channels, or a table's rows. A matrix is taken to have two.
  size_t channel_axis;
};
std::optional<WeightSlot> WeightSlotOf(const Node& node);

}  // namespace onnxmill
