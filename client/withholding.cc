#include "client/withholding.h"

#include <algorithm>
#include <functional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "base/size.h"
#include "files/location.h"
#include "files/scanner.h"
#include "files/store.h"
#include "protocol/message_parts.h"

namespace onnxmill::client {
namespace {

// Above any list of sizes or indices that a pass would read. If one does, all is sent after all.
constexpr uint64_t kMinBytes = 16 * kKiB;

// A data file is withheld but for its small tensors. A size of 0 runs up to the next tensor.
std::vector<ByteRange> AllButSmall(std::vector<ByteRange> tensors, uint64_t file_size) {
  std::ranges::sort(tensors, std::greater(), &ByteRange::offset);
  std::vector<ByteRange> small;
  for (uint64_t start = file_size, next = file_size; ByteRange tensor : tensors) {
    if (tensor.offset >= file_size) continue;
    if (tensor.offset < start) next = std::exchange(start, tensor.offset);
    if (tensor.size == 0) tensor.size = next - tensor.offset;
    if (tensor.size < kMinBytes) small.push_back(tensor);
  }
  std::ranges::reverse(small);
  return Gaps(small, file_size);
}

}  // namespace

bool MayWithhold(const Job& job) {
  const bool is_run = job.start.has_verify() || (!job.samples.empty() && !job.start.no_verify());
  return !is_run && job.start.task() != v1::TASK_COMPARE && TakesCopies(job);
}

bool TakesCopies(const Job& job) { return !(job.checksums && IsUrl(job.target)); }

absl::StatusOr<std::vector<std::vector<ByteRange>>> RangesToWithhold(
    std::span<const ModelFile> files) {
  absl::flat_hash_map<std::string, size_t> indices;
  for (size_t i = 1; i < files.size(); ++i) indices[files[i].name] = i;
  std::vector<std::vector<ByteRange>> ranges(files.size());
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<const ByteSource> model,
                        OpenSource(files.front().path, files.front().name));
  ABSL_RETURN_IF_ERROR(ForEachTensorPlace(*model, [&](const TensorPlace& place) {
    if (!place.location) return ranges.front().push_back(place.range);
    const auto found = indices.find(NormalizeLocation(*place.location).value_or(""));
    if (found != indices.end()) ranges[found->second].push_back(place.range);
  }));
  for (size_t i = 1; i < files.size(); ++i) {
    ranges[i] = AllButSmall(std::move(ranges[i]), files[i].stamp.size);
  }

  for (uint64_t least = kMinBytes;; least *= 2) {
    size_t count = 0;
    for (std::vector<ByteRange>& of_file : ranges) {
      std::erase_if(of_file, [&](ByteRange range) { return range.size < least; });
      count += of_file.size();
    }
    if (count <= kMaxWithheldRanges) return ranges;
  }
}

}  // namespace onnxmill::client
