#include "engine/tensor/product_kernels.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/tensor/product_kernels.cc"
#include "hwy/foreach_target.h"  // Includes this file once for each instruction set.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace onnxmill::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, kProductColumns / 2>;
using Vector = hn::Vec<Floats>;

// Six rows of two vectors fill AVX2's registers, and keep both multipliers of a core busy.
constexpr size_t kRowsAtOnce = 6;
// So much of both factors stays in the first cache.
constexpr size_t kDepthAtOnce = 128;
constexpr size_t kRowsInCache = 96;

// Two vectors of sums in each of `kRows` rows, over the depths from `begin` to `end`.
template <size_t kRows>
HWY_INLINE void AddTile(const Product& it, size_t row, size_t column, size_t begin, size_t end) {
  const Floats d;
  const size_t lanes = hn::Lanes(d);
  Vector low[kRows];   // NOLINT(modernize-avoid-c-arrays): a template drops a vector's alignment.
  Vector high[kRows];  // NOLINT(modernize-avoid-c-arrays)
  HWY_UNROLL(6)
  for (size_t i = 0; i < kRows; ++i) low[i] = high[i] = hn::Zero(d);
  const float* left = it.left + (row * it.left_row_stride) + (begin * it.left_depth_stride);
  const float* right = it.right + (begin * it.columns) + column;
  for (size_t k = begin; k < end; ++k, left += it.left_depth_stride, right += it.columns) {
    const Vector first = hn::LoadU(d, right);
    const Vector second = hn::LoadU(d, right + lanes);
    HWY_UNROLL(6)
    for (size_t i = 0; i < kRows; ++i) {
      const Vector one = hn::Set(d, left[i * it.left_row_stride]);
      low[i] = hn::MulAdd(one, first, low[i]);
      high[i] = hn::MulAdd(one, second, high[i]);
    }
  }
  const Vector factor = hn::Set(d, it.factor);
  HWY_UNROLL(6)
  for (size_t i = 0; i < kRows; ++i) {
    float* sums = it.sums + ((row + i) * it.columns) + column;
    hn::StoreU(hn::MulAdd(factor, low[i], hn::LoadU(d, sums)), d, sums);
    hn::StoreU(hn::MulAdd(factor, high[i], hn::LoadU(d, sums + lanes)), d, sums + lanes);
  }
}

void AddProductImpl(const Product& product) {
  const Product it = product;  // No store can change a copy.
  for (size_t top = 0; top < it.rows; top += kRowsInCache) {
    const size_t bottom = std::min(top + kRowsInCache, it.rows);
    for (size_t begin = 0; begin < it.depth; begin += kDepthAtOnce) {
      const size_t end = std::min(begin + kDepthAtOnce, it.depth);
      for (size_t column = 0; column < it.columns; column += 2 * hn::Lanes(Floats())) {
        size_t row = top;
        for (; row + kRowsAtOnce <= bottom; row += kRowsAtOnce) {
          AddTile<kRowsAtOnce>(it, row, column, begin, end);
        }
        for (; row < bottom; ++row) AddTile<1>(it, row, column, begin, end);
      }
    }
  }
}

}  // namespace
}  // namespace onnxmill::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxmill {

HWY_EXPORT(AddProductImpl);

void AddProduct(const Product& product) { HWY_DYNAMIC_DISPATCH(AddProductImpl)(product); }

}  // namespace onnxmill
#endif
