#include "engine/io/writer.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "base/size.h"
#include "files/byte_range.h"
#include "files/staged_output.h"

namespace onnxmill {
namespace {

// The extents that overlap `range`.
std::span<const Extent> Overlapping(std::span<const Extent> extents, ByteRange range) {
  const auto first = std::ranges::upper_bound(extents, range.offset, {}, &Extent::end);
  const auto last =
      std::ranges::lower_bound(first, extents.end(), range.end(), {}, &Extent::offset);
  return {first, last};
}

absl::Status FillBlock(std::span<const Extent> extents, uint64_t offset, std::span<char> block) {
  uint64_t filled = 0;
  for (const Extent& extent : Overlapping(extents, {offset, block.size()})) {
    const uint64_t from = std::max(extent.offset, offset) - offset;
    const uint64_t to = std::min(extent.end() - offset, block.size());
    std::ranges::fill(block.subspan(filled, from - filled), '\0');
    ABSL_RETURN_IF_ERROR(extent.payload->Read(extent.payload_offset + offset + from - extent.offset,
                                              block.subspan(from, to - from)));
    filled = to;
  }
  std::ranges::fill(block.subspan(filled), '\0');
  return absl::OkStatus();
}

// Untouched ranges are read and written like any other. copy_file_range holds the file's lock
// throughout, so it cannot use a second thread, and on ext4 it took twice as long.
absl::Status WriteRange(const FileLayout& layout, ByteRange range, const File& file) {
  const std::span<const Extent> extents = Overlapping(layout.extents, range);
  const auto buffer = std::make_unique_for_overwrite<char[]>(std::min(kBlockBytes, range.size));
  for (uint64_t offset = range.offset; offset < range.end(); offset += kBlockBytes) {
    const std::span<char> block(buffer.get(), std::min(kBlockBytes, range.end() - offset));
    ABSL_RETURN_IF_ERROR(FillBlock(extents, offset, block));
    ABSL_RETURN_IF_ERROR(file.Write(offset, std::string_view(block.data(), block.size())));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status WriteFiles(const Layout& layout, const std::filesystem::path& folder,
                        const Execution& execution, size_t first_number) {
  uint64_t total = 0;
  for (const FileLayout& file : layout.files) {
    for (const ByteRange range : Gaps(file.skipped, file.size)) total += range.size;
  }
  std::atomic<uint64_t> done = 0;

  for (size_t index = first_number; const FileLayout& plan : layout.files) {
    ABSL_ASSIGN_OR_RETURN(const File file, File::Create(NumberedFile(folder, index++), plan.name));
    ABSL_RETURN_IF_ERROR(plan.skipped.empty() ? file.Allocate(plan.size) : file.Resize(plan.size));
    std::vector<ByteRange> tasks;
    for (const ByteRange range : Gaps(plan.skipped, plan.size)) {
      std::ranges::copy(Cut(range, kTaskBytes), std::back_inserter(tasks));
    }
    ABSL_RETURN_IF_ERROR(
        ParallelFor(execution.threads, tasks.size(), [&](size_t task) -> absl::Status {
          const ByteRange range = tasks[task];
          ABSL_RETURN_IF_ERROR(WriteRange(plan, range, file));
          execution.on_progress(done += range.size, total);
          return absl::OkStatus();
        }));
    ABSL_RETURN_IF_ERROR(file.FinishWriting());
  }
  return absl::OkStatus();
}

}  // namespace onnxmill
