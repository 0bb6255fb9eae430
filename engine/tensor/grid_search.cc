#include "engine/tensor/grid_search.h"

#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/tensor/grid_search.cc"
#include "hwy/foreach_target.h"  // Includes this file once for each instruction set.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace onnxmill::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

// How many steps more than it has a grid is made to cover. With more, the extremes are clamped.
constexpr std::array kExtraSteps = {0.0F, -1.2F, -0.8F, -0.4F, 0.4F, 0.8F,
                                    1.2F, 1.7F,  2.3F,  3.0F,  4.0F};

// Each lane has a block of its own.
struct Blocks {
  const float* values;
  size_t stride;
  size_t lanes;
  std::span<const float> importance;
};

// Rounds to a grid, fits the scale to those codes by least squares, and keeps it if it is the best.
HWY_INLINE void Try(const Blocks& blocks, const GridRules& rules, Vector scale, Vector zero,
                    Vector& best_gain, Vector& best_scale, Vector& best_zero) {
  const Floats d;
  const Vector inverse =
      hn::IfThenZeroElse(hn::Lt(hn::Abs(scale), hn::Set(d, 1e-30F)), hn::Div(hn::Set(d, 1), scale));
  const Vector least = hn::Sub(hn::Set(d, rules.min_code), zero);
  const Vector most = hn::Sub(hn::Set(d, rules.max_code), zero);
  Vector products = hn::Zero(d);
  Vector squares = hn::Zero(d);
  for (size_t row = 0; row < blocks.importance.size(); ++row) {
    const Vector value = hn::LoadN(d, blocks.values + (row * blocks.stride), blocks.lanes);
    const Vector steps = hn::Min(hn::Max(hn::Round(hn::Mul(value, inverse)), least), most);
    const Vector weighed = hn::Mul(steps, hn::Set(d, blocks.importance[row]));
    products = hn::MulAdd(weighed, value, products);
    squares = hn::MulAdd(weighed, steps, squares);
  }
  // The error is the weighed sum of the values' squares, less this gain.
  const Vector fitted = hn::Div(products, hn::Max(squares, hn::Set(d, 1e-30F)));
  const Vector gain = hn::Mul(fitted, products);
  const auto is_better = hn::Gt(gain, best_gain);
  best_gain = hn::IfThenElse(is_better, gain, best_gain);
  best_scale = hn::IfThenElse(is_better, fitted, best_scale);
  best_zero = hn::IfThenElse(is_better, zero, best_zero);
}

void SearchGridsImpl(const float* values, size_t count, std::span<const float> importance,
                     const GridRules& rules, float* scales, float* zeros) {
  const Floats d;
  const Vector middle = hn::Set(d, rules.middle());
  for (size_t first = 0; first < count; first += hn::Lanes(d)) {
    const Blocks blocks = {values + first, count, count - first, importance};
    Vector low = hn::Zero(d);
    Vector high = hn::Zero(d);
    for (size_t row = 0; row < importance.size(); ++row) {
      const Vector value = hn::LoadN(d, blocks.values + (row * count), blocks.lanes);
      low = hn::Min(low, value);
      high = hn::Max(high, value);
    }
    Vector whole = hn::Div(hn::Sub(high, low), hn::Set(d, rules.max_code));
    if (rules.is_symmetric && rules.may_be_negative) {
      whole = hn::Div(hn::IfThenElse(hn::Gt(high, hn::Neg(low)), high, low), hn::Neg(middle));
    } else if (rules.is_symmetric) {
      whole = hn::Max(hn::Div(high, hn::Set(d, rules.max_code - rules.middle())),
                      hn::Div(low, hn::Set(d, rules.min_code - rules.middle())));
    }

    Vector gain = hn::Zero(d);
    Vector scale = whole;
    Vector zero = middle;
    for (const float extra : kExtraSteps) {
      const Vector tried = hn::Mul(whole, hn::Set(d, rules.max_code / (rules.max_code + extra)));
      if (rules.is_symmetric) {
        Try(blocks, rules, tried, middle, gain, scale, zero);
        continue;
      }
      const Vector centre =
          hn::Div(hn::Add(low, high), hn::Max(hn::Add(tried, tried), hn::Set(d, 1e-30F)));
      const Vector centred = hn::Round(hn::Sub(hn::Set(d, rules.max_code / 2), centre));
      for (const float shift : {0.0F, -1.0F, 1.0F}) {
        const Vector shifted = hn::Add(centred, hn::Set(d, shift));
        Try(blocks, rules, tried,
            hn::Min(hn::Max(shifted, hn::Zero(d)), hn::Set(d, rules.max_code)), gain, scale, zero);
      }
    }
    hn::StoreN(scale, d, scales + first, blocks.lanes);
    hn::StoreN(zero, d, zeros + first, blocks.lanes);
  }
}

}  // namespace
}  // namespace onnxmill::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxmill {

HWY_EXPORT(SearchGridsImpl);

void SearchGrids(const float* values, size_t blocks, std::span<const float> importance,
                 const GridRules& rules, float* scales, float* zeros) {
  HWY_DYNAMIC_DISPATCH(SearchGridsImpl)(values, blocks, importance, rules, scales, zeros);
}

}  // namespace onnxmill
#endif
