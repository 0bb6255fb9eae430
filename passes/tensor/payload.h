// The content of tensors, described instead of held.

#pragma once

#include <bit>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/error.h"
#include "base/size.h"
#include "passes/tensor/source.h"

namespace onnxmill {

static_assert(std::endian::native == std::endian::little, "raw_data is little-endian");

// How much a thread reads, converts and writes at a time: it should stay in the core's own cache.
inline constexpr uint64_t kBlockBytes = 256 * kKiB;

struct SourceRange {
  const Source* source;
  uint64_t offset;
};

// Bytes in the layout of raw_data. Immutable, so tensors and threads share payloads freely.
class Payload {
 public:
  explicit Payload(uint64_t size) : size_(size) {}
  Payload(const Payload&) = delete;
  Payload& operator=(const Payload&) = delete;
  virtual ~Payload() = default;

  uint64_t size() const { return size_; }

  // Fills `out` with the bytes from `offset` on. The range lies within size(), at any alignment.
  virtual absl::Status Read(uint64_t offset, std::span<char> out) const = 0;

  // Where these very bytes are in a file, if they are.
  virtual std::optional<SourceRange> source_range() const { return std::nullopt; }

  // For payloads known to be small.
  absl::StatusOr<std::string> ReadAll() const;

 private:
  uint64_t size_;
};

using PayloadPtr = std::shared_ptr<const Payload>;

PayloadPtr MemoryPayload(std::string bytes);
PayloadPtr FilePayload(std::shared_ptr<const Source> source, uint64_t offset, uint64_t size);

// Reads float32 values as float16, by the rules of ConvertToFloat16.
PayloadPtr Float16Payload(PayloadPtr floats);

}  // namespace onnxmill
