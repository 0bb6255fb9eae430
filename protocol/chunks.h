// Files to chunks and back, for both directions of the stream. Neither copies a chunk's data: it is
// read into the buffer that gRPC sends, and written from the buffers that gRPC received.

#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/error.h"
#include "base/size.h"
#include "files/file.h"
#include "onnxmill/v1/transfer.pb.h"

namespace onnxmill {

inline constexpr uint64_t kChunkBytes = kMiB;
// Leaves room for the other fields under gRPC's default limit of 4 MiB.
inline constexpr uint64_t kMaxChunkBytes = (4 * kMiB) - kKiB;

// Reads file `index` of a list from `path`, and hands its chunks to `send` in order. It leaves out
// what is withheld, and sends `copies` in place of their ranges.
absl::Status SendChunks(uint32_t index, const v1::File& file, const std::filesystem::path& path,
                        absl::FunctionRef<absl::Status(v1::Chunk)> send,
                        std::span<const v1::Chunk* const> copies = {});

// The same for the numbered files in `folder`, with the copies of them all in order.
absl::Status SendFiles(std::span<const v1::File> files, const std::filesystem::path& folder,
                       const google::protobuf::RepeatedPtrField<v1::Chunk>& copies,
                       absl::FunctionRef<absl::Status(v1::Chunk)> send);

// Takes the chunks of a list of files in order, with one file open at a time.
class ChunkSink {
 public:
  virtual ~ChunkSink() = default;

  virtual absl::Status Open(size_t index, const v1::File& file) = 0;
  virtual absl::Status Take(const v1::Chunk& chunk) = 0;
  virtual absl::Status Close() = 0;
};

// Hands a list of files to a sink, trusting nothing that a chunk says.
class ChunkReceiver {
 public:
  ChunkReceiver(std::vector<v1::File> files, std::shared_ptr<ChunkSink> sink)
      : files_(std::move(files)), sink_(std::move(sink)) {}
  // Writes numbered files. What is withheld, and the range of a copy, stay zeros.
  ChunkReceiver(std::vector<v1::File> files, std::filesystem::path folder);

  absl::Status Receive(const v1::Chunk& chunk);
  // Fails unless every file is complete.
  absl::Status Finish();

  std::span<const v1::File> files() const { return files_; }
  uint64_t bytes_received() const { return bytes_received_; }

 private:
  absl::Status CheckPlace(const v1::Chunk& chunk) const;
  // Moves past complete files, up to the first that lacks bytes.
  absl::Status OpenNext();

  std::vector<v1::File> files_;
  std::shared_ptr<ChunkSink> sink_;
  size_t index_ = 0;
  uint64_t offset_ = 0;
  int next_withheld_ = 0;  // Of file `index_`.
  bool is_open_ = false;
  uint64_t bytes_received_ = 0;
};

}  // namespace onnxmill
