#pragma once

#include <cstddef>
#include <span>

namespace onnxmill {

// One block for the weights of a piece, which the next piece uses again. An allocator would hold a
// fifth more than it was asked for, or else fault every page in anew.
class WeightMemory {
 public:
  WeightMemory() = default;
  WeightMemory(const WeightMemory&) = delete;
  WeightMemory& operator=(const WeightMemory&) = delete;
  ~WeightMemory();

  // What it gave before is gone. It fails as operator new does.
  std::span<char> Resize(size_t bytes);
  std::span<char> block() const { return block_; }

 private:
  std::span<char> block_;
};

}  // namespace onnxmill
