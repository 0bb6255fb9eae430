#include "engine/runtime/weight_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>

namespace onnxmill {

WeightMemory::~WeightMemory() {
  if (!block_.empty()) munmap(block_.data(), block_.size());
}

std::span<char> WeightMemory::Resize(size_t bytes) {
  bytes = std::max<size_t>(bytes, 1);
  void* start = block_.empty() ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                               : mremap(block_.data(), block_.size(), bytes, MREMAP_MAYMOVE);
  if (start == MAP_FAILED) throw std::bad_alloc();
  madvise(start, bytes, MADV_HUGEPAGE);
  return block_ = {static_cast<char*>(start), bytes};
}

}  // namespace onnxmill
