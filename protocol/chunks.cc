#include "protocol/chunks.h"

#include <algorithm>
#include <memory>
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

absl::Status SendRange(uint32_t index, const File& source, ByteRange range,
                       absl::FunctionRef<absl::Status(v1::Chunk)> send) {
  for (uint64_t offset = range.offset; offset < range.end(); offset += kChunkBytes) {
    const size_t size = std::min(kChunkBytes, range.end() - offset);
    auto buffer = std::make_unique_for_overwrite<char[]>(size);
    ABSL_RETURN_IF_ERROR(source.Read(offset, {buffer.get(), size}));
    const std::string_view data(buffer.get(), size);

    v1::Chunk chunk;
    chunk.set_file(index);
    chunk.set_offset(offset);
    chunk.set_crc32c(crc32c::Crc32c(data));
    chunk.set_data(absl::MakeCordFromExternal(data, [owner = std::move(buffer)] {}));
    ABSL_RETURN_IF_ERROR(send(std::move(chunk)));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SendChunks(uint32_t index, const v1::File& file, const std::filesystem::path& path,
                        absl::FunctionRef<absl::Status(v1::Chunk)> send,
                        std::span<const v1::Chunk* const> copies) {
  ABSL_ASSIGN_OR_RETURN(const File source, File::Open(path, file.name()));
  for (ByteRange range : Gaps(WithheldOf(file), file.size())) {
    for (const v1::Chunk* copy : std::exchange(copies, {})) {
      ABSL_RETURN_IF_ERROR(
          SendRange(index, source, {range.offset, copy->offset() - range.offset}, send));
      ABSL_RETURN_IF_ERROR(send(*copy));
      const uint64_t end = copy->offset() + copy->copy().size();
      range = {end, range.end() - end};
    }
    ABSL_RETURN_IF_ERROR(SendRange(index, source, range, send));
  }
  return absl::OkStatus();
}

absl::Status ChunkReceiver::OpenNext() {
  for (; index_ < files_.size(); ++index_, offset_ = 0, next_withheld_ = 0) {
    const v1::File& file = files_[index_];
    if (!open_) {
      ABSL_ASSIGN_OR_RETURN(open_, File::Create(NumberedFile(folder_, index_), file.name()));
      ABSL_RETURN_IF_ERROR(file.withheld().empty() ? open_->Allocate(file.size())
                                                   : open_->Resize(file.size()));
    }
    while (next_withheld_ < file.withheld_size() &&
           file.withheld(next_withheld_).offset() == offset_) {
      offset_ += file.withheld(next_withheld_++).size();
    }
    if (offset_ < file.size()) break;
    ABSL_RETURN_IF_ERROR(open_->FinishWriting());
    open_.reset();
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
  if (!open_) return absl::OkStatus();  // An empty chunk, after the last byte.

  std::vector<std::string_view> pieces;
  uint32_t crc = 0;
  for (const std::string_view piece : chunk.data().Chunks()) {
    pieces.push_back(piece);
    if (chunk.has_crc32c()) {
      crc = crc32c::Extend(crc, reinterpret_cast<const uint8_t*>(piece.data()), piece.size());
    }
  }
  if (crc != chunk.crc32c()) {
    return Error(Reason::kChecksumMismatch, "the chunk at offset ", chunk.offset(), " of ",
                 Quote(files_[chunk.file()].name()),
                 " does not match its CRC32C checksum.\nIt was damaged on the way: try again.");
  }
  ABSL_RETURN_IF_ERROR(open_->Write(offset_, pieces));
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
