// The content of tensors, described instead of held.

#pragma once

#include <bit>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/size.h"
#include "engine/tensor/source.h"

namespace onnxmill {

static_assert(std::endian::native == std::endian::little, "raw_data is little-endian");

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

  // False for a tensor whose data file is missing, which only inspection allows.
  virtual bool is_available() const { return true; }

  // Whether reading it here and there costs far more than reading it from start to end.
  virtual bool prefers_order() const { return false; }

  // For payloads known to be small.
  absl::StatusOr<std::string> ReadAll() const;

 private:
  uint64_t size_;
};

using PayloadPtr = std::shared_ptr<const Payload>;

PayloadPtr MemoryPayload(std::string bytes);
PayloadPtr FilePayload(std::shared_ptr<const Source> source, uint64_t offset, uint64_t size);

// One after another.
PayloadPtr JoinedPayload(std::vector<PayloadPtr> parts);

// Fails with `error` when it is read.
PayloadPtr MissingPayload(uint64_t size, absl::Status error);

// A range that lies within `whole`.
PayloadPtr PartOfPayload(PayloadPtr whole, uint64_t offset, uint64_t size);

// Of a matrix whose rows have `row_bytes`: the same `width` bytes of each row, from `offset` on.
PayloadPtr ColumnsOfPayload(PayloadPtr matrix, uint64_t row_bytes, uint64_t offset, uint64_t width);
// The reverse, for matrices that each have `rows` rows.
PayloadPtr SideBySidePayload(std::vector<PayloadPtr> matrices, uint64_t rows);

// Memory that has to outlive the result.
PayloadPtr BorrowedPayload(std::span<const std::byte> bytes);

// Reads all of it, in order.
absl::Status ForEachBlock(const Payload& payload,
                          absl::FunctionRef<absl::Status(std::string_view)> visit);

// Of two payloads of one size.
absl::StatusOr<bool> AreEqual(const Payload& a, const Payload& b);

}  // namespace onnxmill
