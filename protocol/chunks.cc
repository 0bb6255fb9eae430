#include "protocol/chunks.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/cord.h"
#include "base/text.h"
#include "crc32c/crc32c.h"
#include "files/staged_output.h"
#include "protocol/message_parts.h"

namespace onnxmill {

namespace {

uint64_t SizeOf(const v1::Chunk& chunk) {
  return chunk.has_copy() ? chunk.copy().size() : chunk.data().size();
}

uint32_t Crc32cOf(const absl::Cord& data) {
  uint32_t crc = 0;
  for (const std::string_view piece : data.Chunks()) {
    crc = crc32c::Extend(crc, reinterpret_cast<const uint8_t*>(piece.data()), piece.size());
  }
  return crc;
}

absl::Status SendRange(uint32_t index, const ByteSource& source, ByteRange range,
                       absl::FunctionRef<absl::Status(v1::Chunk)> send) {
  return source.Stream(range, kChunkBytes, [&](const absl::Cord& data) {
    v1::Chunk chunk;
    chunk.set_file(index);
    chunk.set_offset(std::exchange(range.offset, range.offset + data.size()));
    chunk.set_crc32c(Crc32cOf(data));
    chunk.set_data(data);
    return send(std::move(chunk));
  });
}

class NumberedFiles final : public ChunkSink {
 public:
  explicit NumberedFiles(std::filesystem::path folder) : folder_(std::move(folder)) {}

  absl::Status Open(size_t index, const v1::File& file) override {
    ABSL_ASSIGN_OR_RETURN(open_, File::Create(NumberedFile(folder_, index), file.name()));
    return file.withheld().empty() ? open_->Allocate(file.size()) : open_->Resize(file.size());
  }
  absl::Status Take(const v1::Chunk& chunk) override {
    return open_->Write(chunk.offset(), chunk.data());
  }
  absl::Status Close() override { return std::exchange(open_, std::nullopt)->FinishWriting(); }

 private:
  std::filesystem::path folder_;
  std::optional<File> open_;
};

}  // namespace

absl::Status SendChunks(uint32_t index, const v1::File& file, const std::filesystem::path& path,
                        absl::FunctionRef<absl::Status(v1::Chunk)> send,
                        std::span<const v1::Chunk* const> copies) {
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<const ByteSource> source,
                        OpenSource(path, file.name()));
  for (ByteRange range : Gaps(WithheldOf(file), file.size())) {
    for (const v1::Chunk* copy : std::exchange(copies, {})) {
      ABSL_RETURN_IF_ERROR(
          SendRange(index, *source, {range.offset, copy->offset() - range.offset}, send));
      ABSL_RETURN_IF_ERROR(send(*copy));
      const uint64_t end = copy->offset() + copy->copy().size();
      range = {end, range.end() - end};
    }
    ABSL_RETURN_IF_ERROR(SendRange(index, *source, range, send));
  }
  return absl::OkStatus();
}

absl::Status SendFiles(std::span<const v1::File> files, const std::filesystem::path& folder,
                       const google::protobuf::RepeatedPtrField<v1::Chunk>& copies,
                       absl::FunctionRef<absl::Status(v1::Chunk)> send) {
  std::span<const v1::Chunk* const> rest(copies.data(), copies.size());
  for (uint32_t i = 0; i < files.size(); ++i) {
    const size_t count = std::ranges::upper_bound(rest, i, {}, &v1::Chunk::file) - rest.begin();
    ABSL_RETURN_IF_ERROR(SendChunks(i, files[i], NumberedFile(folder, i), send, rest.first(count)));
    rest = rest.subspan(count);
  }
  return absl::OkStatus();
}

ChunkReceiver::ChunkReceiver(std::vector<v1::File> files, std::filesystem::path folder)
    : ChunkReceiver(std::move(files), std::make_shared<NumberedFiles>(std::move(folder))) {}

absl::Status ChunkReceiver::OpenNext() {
  for (; index_ < files_.size(); ++index_, offset_ = 0, next_withheld_ = 0) {
    const v1::File& file = files_[index_];
    if (!std::exchange(is_open_, true)) ABSL_RETURN_IF_ERROR(sink_->Open(index_, file));
    while (next_withheld_ < file.withheld_size() &&
           file.withheld(next_withheld_).offset() == offset_) {
      offset_ += file.withheld(next_withheld_++).size();
    }
    if (offset_ < file.size()) break;
    ABSL_RETURN_IF_ERROR(sink_->Close());
    is_open_ = false;
  }
  return absl::OkStatus();
}

absl::Status ChunkReceiver::CheckPlace(const v1::Chunk& chunk) const {
  if (chunk.file() >= files_.size()) {
    return Error(Reason::kProtocolMisuse, "a chunk is for file ", chunk.file(),
                 ", but the list has ", Plural(files_.size(), "file"), ", counted from 0.");
  }
  const v1::File& file = files_[chunk.file()];
  const uint64_t size = SizeOf(chunk);
  if (chunk.offset() > file.size() || size > file.size() - chunk.offset()) {
    return Error(Reason::kProtocolMisuse, "a chunk of ", size, " bytes at offset ", chunk.offset(),
                 " goes beyond the declared size of ", Quote(file.name()), ", ", file.size(),
                 " bytes.");
  }
  if (size > 0 && (chunk.file() != index_ || chunk.offset() != offset_)) {
    return Error(Reason::kProtocolMisuse, "the chunk at offset ", chunk.offset(), " of ",
                 Quote(file.name()), " is out of order: ",
                 index_ < files_.size() ? absl::StrCat("offset ", offset_, " of ",
                                                       Quote(files_[index_].name()), " is next")
                                        : "every file is complete",
                 ".\nSend the files in the order of their list, each from start to end.");
  }
  if (size > 0 && next_withheld_ < file.withheld_size() &&
      offset_ + size > file.withheld(next_withheld_).offset()) {
    return Error(Reason::kProtocolMisuse, "the chunk at offset ", chunk.offset(), " of ",
                 Quote(file.name()), " runs into a range that is withheld.");
  }
  return absl::OkStatus();
}

absl::Status ChunkReceiver::Receive(const v1::Chunk& chunk) {
  ABSL_RETURN_IF_ERROR(OpenNext());
  ABSL_RETURN_IF_ERROR(CheckPlace(chunk));
  if (!is_open_) return absl::OkStatus();  // An empty chunk, after the last byte.

  if (chunk.has_crc32c() && Crc32cOf(chunk.data()) != chunk.crc32c()) {
    return Error(Reason::kChecksumMismatch, "the chunk at offset ", chunk.offset(), " of ",
                 Quote(files_[chunk.file()].name()),
                 " does not match its CRC32C checksum.\nIt was damaged on the way: try again.");
  }
  if (SizeOf(chunk) > 0) ABSL_RETURN_IF_ERROR(sink_->Take(chunk));
  offset_ += SizeOf(chunk);
  bytes_received_ += chunk.data().size();
  return absl::OkStatus();
}

absl::Status ChunkReceiver::Finish() {
  ABSL_RETURN_IF_ERROR(OpenNext());
  if (index_ == files_.size()) return absl::OkStatus();
  return Error(Reason::kProtocolMisuse, "the stream ended after ", offset_, " of the ",
               files_[index_].size(), " bytes of ", Quote(files_[index_].name()), ".");
}

}  // namespace onnxmill
