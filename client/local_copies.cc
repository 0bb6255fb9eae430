#include "client/local_copies.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <thread>

#include "base/parallel.h"
#include "base/size.h"
#include "files/staged_output.h"

namespace onnxmill::client {
namespace {

constexpr size_t kMaxCopies = 4'000'000;

}  // namespace

absl::Status LocalCopies::Check(const v1::Chunk& chunk) const {
  const v1::Copy& copy = chunk.copy();
  if (copy.file() >= inputs_.size() || copy.offset() > inputs_[copy.file()].stamp.size ||
      copy.size() > inputs_[copy.file()].stamp.size - copy.offset()) {
    return Error(Reason::kProtocolMisuse, "a chunk says to copy what is not in the input.");
  }
  if (copies_.size() >= kMaxCopies) return Error(Reason::kProtocolMisuse, "its copies do not end.");
  return absl::OkStatus();
}

void LocalCopies::Add(const v1::Chunk& chunk) {
  const v1::Copy& copy = chunk.copy();
  for (const ByteRange piece : Cut({chunk.offset(), copy.size()}, kTaskBytes)) {
    copies_.push_back(
        {copy.file(), chunk.file(), copy.offset() + (piece.offset - chunk.offset()), piece});
  }
}

absl::Status LocalCopies::Run(std::span<const v1::File> outputs,
                              const std::filesystem::path& folder,
                              absl::FunctionRef<absl::Status(uint64_t)> watch) const {
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<uint64_t> done = 0;
  return ParallelFor(DefaultThreads(), copies_.size(), [&](size_t index) -> absl::Status {
    const Copy& copy = copies_[index];
    const ModelFile& input = inputs_[copy.input];
    // Opened for each task: a model may have more files than a process may have descriptors.
    ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<const ByteSource> source,
                          OpenSource(input.path, input.name));
    ABSL_ASSIGN_OR_RETURN(const File target, File::Reopen(NumberedFile(folder, copy.output),
                                                          outputs[copy.output].name()));
    const uint64_t step = IsUrl(input.path) ? kTaskBytes : kBlockBytes;
    const auto buffer = std::make_unique_for_overwrite<char[]>(std::min(step, copy.to.size));
    for (const ByteRange block : Cut(copy.to, step)) {
      ABSL_RETURN_IF_ERROR(
          source->Read(copy.from + (block.offset - copy.to.offset), {buffer.get(), block.size}));
      ABSL_RETURN_IF_ERROR(target.Write(block.offset, std::string_view(buffer.get(), block.size)));
    }
    ABSL_RETURN_IF_ERROR(target.FinishWriting());
    done += copy.to.size;
    return std::this_thread::get_id() == caller ? watch(done) : absl::OkStatus();
  });
}

}  // namespace onnxmill::client
