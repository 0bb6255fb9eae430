// Follows the heads of an attention through the nodes that only rearrange them.
//
// An element has a batch, a group of heads, a head in that group, a token, and a place in the
// head's width. Each axis of a value on the way is a list of these five factors, whatever Reshapes
// and Transposes an exporter has chosen. So no spelling needs a pattern of its own.

#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "engine/edit/builder.h"

namespace onnxmill {

// The constant that a Mul or a Div multiplies its input `operand` by, if the other is one number.
std::optional<double> FactorOn(const Node& node, size_t operand, const Analysis& analysis);

class HeadTrace {
 public:
  enum class Start : uint8_t {
    kByHead,      // [batch, heads, tokens, width], or with the first two in one axis
    kTransposed,  // The same, with the last two swapped.
    kByToken,     // [batch, tokens, heads, width]
  };

  struct Options {
    Start start = Start::kByHead;
    int64_t heads = 1;    // Only for a value that has them in one axis with the batch.
    int64_t repeats = 1;  // If more, only a value in which each group's head stands once will do.
    bool takes_scales = false;
  };

  // `value` times `scale` is what the trace began with, in another order.
  struct Scaled {
    Value* value;
    double scale = 1;
  };

  // These are empty if the number or the width of the heads is not known.
  static std::optional<HeadTrace> Back(Value& value, const Options& options,
                                       const Analysis& analysis);
  // Along values that have one reader.
  static std::optional<HeadTrace> Onward(Value& value, const Options& options,
                                         const Analysis& analysis);

  Dim batch() const { return sizes_[kBatch]; }
  Dim tokens() const { return sizes_[kToken]; }
  int64_t groups() const { return *sizes_[kGroup].number(); }
  int64_t width() const { return *sizes_[kWidth].number(); }

  // The furthest value that is [batch, tokens, ...], with the heads and then their width.
  std::optional<Scaled> by_token() const { return Furthest({kBatch, kToken, kGroup, kWidth}, 2); }
  // The furthest one that is [batch, groups, tokens, width].
  std::optional<Scaled> by_head() const { return Furthest({kBatch, kGroup, kToken, kWidth}, 4); }
  bool is_arranged() const { return by_token() || by_head(); }
  // Whether nothing but the next one reads `value` and the values between it and the start.
  bool IsPrivateUpTo(const Value& value) const;

  // These add what it takes. With repeats, the trace has to be arranged.
  Scaled AsRows(Builder& b) const;   // [batch, tokens, groups * width]
  Scaled AsHeads(Builder& b) const;  // [batch, groups, tokens, width]

 private:
  enum Factor : uint8_t { kBatch, kGroup, kRepeat, kToken, kWidth };
  using Factors = std::vector<Factor>;  // The slowest first. One of size 1 is left out.
  using Axes = std::vector<Factors>;

  struct Station {
    Scaled at;
    Dims dims;
    Axes axes;
  };

  static std::optional<HeadTrace> Begin(Value& value, const Options& options,
                                        const Analysis& analysis);
  Factors NonTrivial(Factors factors) const;
  std::optional<Axes> Regrouped(const Dims& dims, DimAlgebra& algebra) const;
  std::optional<Axes> BeforeRepeating(const Node& node, const Dims& dims,
                                      const Analysis& analysis) const;
  bool Step(const Node& node, Value& next, bool goes_back, const Analysis& analysis);
  std::optional<Scaled> Furthest(const Factors& order, size_t whole_axes) const;

  Options options_;
  Dims sizes_;  // Of each factor.
  std::vector<Station> stations_;
};

// Adds the way from [batch, tokens, heads * width] to [batch, tokens, heads, width].
Value* SplitIntoHeads(Builder& b, Value* rows, int64_t heads, int64_t width);
// Adds the way between [batch, tokens, heads, width] and [batch, heads, tokens, width].
Value* SwapHeadsAndTokens(Builder& b, Value* value);
// Adds the way from [batch * heads, m, n] to [batch, heads, m, n].
Value* SplitOffBatch(Builder& b, Value* value, int64_t heads);

}  // namespace onnxmill
