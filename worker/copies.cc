#include "worker/copies.h"

#include "base/size.h"
#include "engine/io/upload.h"

namespace onnxmill {
namespace {

// Less than a page is as cheap to send as to describe and to open two files for.
constexpr uint64_t kMinCopyBytes = 4 * kKiB;

bool Continues(const v1::Chunk& last, const v1::Chunk& next) {
  return last.file() == next.file() && last.copy().file() == next.copy().file() &&
         last.offset() + last.copy().size() == next.offset() &&
         last.copy().offset() + last.copy().size() == next.copy().offset();
}

}  // namespace

std::vector<v1::Chunk> FindCopies(const Layout& layout) {
  std::vector<v1::Chunk> copies;
  for (uint32_t index = 0; index < layout.files.size(); ++index) {
    for (const Extent& extent : layout.files[index].extents) {
      const std::optional<Origin> origin = OriginOf(*extent.payload);
      if (!origin) continue;
      v1::Chunk chunk;
      chunk.set_file(index);
      chunk.set_offset(extent.offset);
      chunk.mutable_copy()->set_file(origin->file);
      chunk.mutable_copy()->set_offset(origin->offset + extent.payload_offset);
      chunk.mutable_copy()->set_size(extent.size);
      if (!copies.empty() && Continues(copies.back(), chunk)) {
        copies.back().mutable_copy()->set_size(copies.back().copy().size() + extent.size);
      } else {
        copies.push_back(std::move(chunk));
      }
    }
  }
  std::erase_if(copies, [](const v1::Chunk& chunk) { return chunk.copy().size() < kMinCopyBytes; });
  return copies;
}

}  // namespace onnxmill
