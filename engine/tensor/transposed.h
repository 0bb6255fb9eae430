#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace onnxmill {

// Of a matrix in memory.
template <typename Element>
std::vector<Element> Transposed(const std::vector<Element>& matrix, uint64_t columns) {
  constexpr uint64_t kBand = 8;  // Rows a power of two apart share a set of the cache.
  const uint64_t rows = matrix.size() / columns;
  std::vector<Element> result(matrix.size());
  const Element* in = matrix.data();
  Element* out = result.data();
  for (uint64_t top = 0; top < rows; top += kBand) {
    const uint64_t end = std::min(top + kBand, rows);
    for (uint64_t column = 0; column < columns; ++column) {
      for (uint64_t row = top; row < end; ++row) {
        out[(column * rows) + row] = in[(row * columns) + column];
      }
    }
  }
  return result;
}

}  // namespace onnxmill
