#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace onnxmill {

struct ByteRange {
  uint64_t offset = 0;
  uint64_t size = 0;

  uint64_t end() const { return offset + size; }
};

// What `ranges` leave of `size` bytes. They are in ascending order of offset, and may overlap.
inline std::vector<ByteRange> Gaps(std::span<const ByteRange> ranges, uint64_t size) {
  std::vector<ByteRange> gaps;
  uint64_t at = 0;
  for (const ByteRange range : ranges) {
    if (range.offset >= size) break;
    if (range.offset > at) gaps.push_back({at, range.offset - at});
    if (range.end() > at) at = range.end();
  }
  if (at < size) gaps.push_back({at, size - at});
  return gaps;
}

// Cuts `range` at the multiples of `step`. Writes that start there let the kernel fill its cache in
// large pages.
inline std::vector<ByteRange> Cut(ByteRange range, uint64_t step) {
  std::vector<ByteRange> pieces;
  for (uint64_t at = range.offset; at < range.end(); at = pieces.back().end()) {
    pieces.push_back({at, std::min(range.end() - at, step - (at % step))});
  }
  return pieces;
}

}  // namespace onnxmill
