#include "engine/tensor/payload.h"

#include <algorithm>
#include <utility>

#include "base/size.h"
#include "files/file.h"

namespace onnxmill {
namespace {

class InMemory final : public Payload {
 public:
  explicit InMemory(std::string bytes) : Payload(bytes.size()), bytes_(std::move(bytes)) {}

  absl::Status Read(uint64_t offset, std::span<char> out) const override {
    bytes_.copy(out.data(), out.size(), offset);
    return absl::OkStatus();
  }

 private:
  std::string bytes_;
};

class InFile final : public Payload {
 public:
  InFile(std::shared_ptr<const Source> source, uint64_t offset, uint64_t size)
      : Payload(size), source_(std::move(source)), offset_(offset) {}

  absl::Status Read(uint64_t offset, std::span<char> out) const override {
    return source_->Use([&](const File& file) { return file.Read(offset_ + offset, out); });
  }

 private:
  std::shared_ptr<const Source> source_;
  uint64_t offset_;
};

class Joined final : public Payload {
 public:
  Joined(std::vector<PayloadPtr> parts, std::vector<uint64_t> ends)
      : Payload(ends.back()), parts_(std::move(parts)), ends_(std::move(ends)) {}

  absl::Status Read(uint64_t offset, std::span<char> out) const override {
    for (size_t i = std::ranges::upper_bound(ends_, offset) - ends_.begin(); !out.empty(); ++i) {
      const std::span<char> piece = out.first(std::min(out.size(), ends_[i] - offset));
      ABSL_RETURN_IF_ERROR(parts_[i]->Read(offset - (ends_[i] - parts_[i]->size()), piece));
      offset += piece.size();
      out = out.subspan(piece.size());
    }
    return absl::OkStatus();
  }

 private:
  std::vector<PayloadPtr> parts_;
  std::vector<uint64_t> ends_;
};

class Missing final : public Payload {
 public:
  Missing(uint64_t size, absl::Status error) : Payload(size), error_(std::move(error)) {}

  absl::Status Read(uint64_t /*offset*/, std::span<char> /*out*/) const override { return error_; }
  bool is_available() const override { return false; }

 private:
  absl::Status error_;
};

class Excerpt final : public Payload {
 public:
  Excerpt(PayloadPtr whole, uint64_t start, uint64_t size)
      : Payload(size), whole_(std::move(whole)), start_(start) {}

  absl::Status Read(uint64_t offset, std::span<char> out) const override {
    return whole_->Read(start_ + offset, out);
  }
  bool prefers_order() const override { return whole_->prefers_order(); }

 private:
  PayloadPtr whole_;
  uint64_t start_;
};

// Each row is made of a stretch of that row of each of some matrices.
class Rows final : public Payload {
 public:
  struct Stretch {
    PayloadPtr matrix;
    uint64_t row_bytes;
    uint64_t offset;
    uint64_t width;
  };

  Rows(std::vector<Stretch> stretches, uint64_t rows, uint64_t width)
      : Payload(rows * width), stretches_(std::move(stretches)), width_(width) {}

  absl::Status Read(uint64_t offset, std::span<char> out) const override {
    while (!out.empty()) {
      uint64_t column = offset % width_;
      auto it = stretches_.begin();
      for (; column >= it->width; ++it) column -= it->width;
      const std::span<char> piece = out.first(std::min(out.size(), it->width - column));
      ABSL_RETURN_IF_ERROR(
          it->matrix->Read((offset / width_ * it->row_bytes) + it->offset + column, piece));
      offset += piece.size();
      out = out.subspan(piece.size());
    }
    return absl::OkStatus();
  }
  bool prefers_order() const override {
    return std::ranges::any_of(stretches_,
                               [](const auto& it) { return it.matrix->prefers_order(); });
  }

 private:
  std::vector<Stretch> stretches_;
  uint64_t width_;
};

class Borrowed final : public Payload {
 public:
  explicit Borrowed(std::span<const std::byte> bytes) : Payload(bytes.size()), bytes_(bytes) {}

  absl::Status Read(uint64_t offset, std::span<char> out) const override {
    std::ranges::copy(bytes_.subspan(offset, out.size()), std::as_writable_bytes(out).begin());
    return absl::OkStatus();
  }

 private:
  std::span<const std::byte> bytes_;
};

}  // namespace

absl::StatusOr<std::string> Payload::ReadAll() const {
  std::string bytes(size_, '\0');
  ABSL_RETURN_IF_ERROR(Read(0, bytes));
  return bytes;
}

PayloadPtr MemoryPayload(std::string bytes) { return std::make_shared<InMemory>(std::move(bytes)); }

PayloadPtr FilePayload(std::shared_ptr<const Source> source, uint64_t offset, uint64_t size) {
  return std::make_shared<InFile>(std::move(source), offset, size);
}

PayloadPtr JoinedPayload(std::vector<PayloadPtr> parts) {
  if (parts.empty()) return MemoryPayload("");
  std::vector<uint64_t> ends;
  ends.reserve(parts.size());
  for (uint64_t end = 0; const PayloadPtr& part : parts) ends.push_back(end += part->size());
  return std::make_shared<Joined>(std::move(parts), std::move(ends));
}

PayloadPtr MissingPayload(uint64_t size, absl::Status error) {
  return std::make_shared<Missing>(size, std::move(error));
}

PayloadPtr PartOfPayload(PayloadPtr whole, uint64_t offset, uint64_t size) {
  return std::make_shared<Excerpt>(std::move(whole), offset, size);
}

PayloadPtr ColumnsOfPayload(PayloadPtr matrix, uint64_t row_bytes, uint64_t offset,
                            uint64_t width) {
  const uint64_t rows = matrix->size() / row_bytes;
  return std::make_shared<Rows>(
      std::vector<Rows::Stretch>{{std::move(matrix), row_bytes, offset, width}}, rows, width);
}

PayloadPtr SideBySidePayload(std::vector<PayloadPtr> matrices, uint64_t rows) {
  std::vector<Rows::Stretch> stretches;
  uint64_t total = 0;
  for (PayloadPtr& matrix : matrices) {
    const uint64_t width = rows > 0 ? matrix->size() / rows : 0;
    stretches.push_back({std::move(matrix), width, 0, width});
    total += width;
  }
  return std::make_shared<Rows>(std::move(stretches), rows, total);
}

PayloadPtr BorrowedPayload(std::span<const std::byte> bytes) {
  return std::make_shared<Borrowed>(bytes);
}

absl::Status ForEachBlock(const Payload& payload,
                          absl::FunctionRef<absl::Status(std::string_view)> visit) {
  std::string block;
  for (uint64_t offset = 0; offset < payload.size(); offset += kBlockBytes) {
    block.resize(std::min(kBlockBytes, payload.size() - offset));
    ABSL_RETURN_IF_ERROR(payload.Read(offset, block));
    ABSL_RETURN_IF_ERROR(visit(block));
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> AreEqual(const Payload& a, const Payload& b) {
  std::string left;
  std::string right;
  for (uint64_t offset = 0; &a != &b && left == right && offset < a.size(); offset += kBlockBytes) {
    left.resize(std::min(kBlockBytes, a.size() - offset));
    right.resize(left.size());
    ABSL_RETURN_IF_ERROR(a.Read(offset, left));
    ABSL_RETURN_IF_ERROR(b.Read(offset, right));
  }
  return left == right;
}

}  // namespace onnxmill
