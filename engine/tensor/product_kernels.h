// The matrix product that Hessians, their factors and GPTQ's rounding are made of.

#pragma once

#include <cstddef>

namespace onnxmill {

// The columns of a product are a multiple of this.
inline constexpr size_t kProductColumns = 32;

// sums[row][column] += factor * (left[row][0] * right[0][column] + left[row][1] * ...)
struct Product {
  float factor = 1;
  const float* left;
  size_t left_row_stride;
  size_t left_depth_stride;
  const float* right;
  float* sums;
  size_t rows;
  size_t columns;  // Rows of `right` and of `sums` follow each other with no gap.
  size_t depth;
};

// The order of each sum follows from `depth` alone.
void AddProduct(const Product& product);

}  // namespace onnxmill
