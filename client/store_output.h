#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/sha256.h"
#include "files/store.h"
#include "protocol/chunks.h"

namespace onnxmill::client {

// Sends the files of a job's output into a store as their chunks come.
class StoreOutput final : public ChunkSink {
 public:
  // They go beside `target`. Copies are ranges of `inputs`, which must outlive this object. There
  // must be no copies if it `takes_sums`.
  StoreOutput(const std::filesystem::path& target, std::span<const ModelFile> inputs,
              bool takes_sums)
      : folder_(target.parent_path()), inputs_(inputs), takes_sums_(takes_sums) {}

  absl::Status Open(size_t index, const v1::File& file) override;
  absl::Status Take(const v1::Chunk& chunk) override;
  absl::Status Close() override;

  // Makes the copies, and gives up the files. `watch` gets the bytes that have been copied.
  absl::StatusOr<std::vector<PendingOutput>> Finish(Watch watch);

  // The SHA-256 of each file.
  std::span<const std::string> sums() const { return sums_; }

 private:
  std::filesystem::path folder_;
  std::span<const ModelFile> inputs_;
  bool takes_sums_;
  std::vector<PendingOutput> files_;
  std::optional<Sha256> hash_;
  std::vector<std::string> sums_;
  // So that ranges that follow each other have one source.
  std::shared_ptr<const ByteSource> source_;
  const ModelFile* source_file_ = nullptr;
};

// Fails now if the store would refuse the file.
absl::Status CheckStoreTakes(const std::filesystem::path& url);

// All of the file at `path`, finished.
absl::StatusOr<PendingOutput> SendToStore(const std::filesystem::path& path,
                                          const std::filesystem::path& url, Watch watch);

}  // namespace onnxmill::client
