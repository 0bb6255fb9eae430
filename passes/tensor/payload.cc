#include "passes/tensor/payload.h"

#include <algorithm>
#include <array>
#include <utility>

#include "passes/tensor/kernels.h"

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

class AsFloat16 final : public Payload {
 public:
  explicit AsFloat16(PayloadPtr floats) : Payload(floats->size() / 2), floats_(std::move(floats)) {}

  absl::Status Read(uint64_t offset, std::span<char> out) const override {
    // The range may begin or end in the middle of an element.
    if (offset % 2 != 0 && !out.empty()) {
      ABSL_RETURN_IF_ERROR(ReadByte(offset++, out.front()));
      out = out.subspan(1);
    }
    if (out.size() % 2 != 0) ABSL_RETURN_IF_ERROR(ReadByte(offset + out.size() - 1, out.back()));
    return ReadElements(offset / 2, out.size() / 2, out.data());
  }

 private:
  absl::Status ReadByte(uint64_t offset, char& out) const {
    std::array<char, 2> element{};
    ABSL_RETURN_IF_ERROR(ReadElements(offset / 2, 1, element.data()));
    out = element[offset % 2];
    return absl::OkStatus();
  }

  absl::Status ReadElements(uint64_t first, size_t count, char* out) const {
    const size_t step = std::min(count, kBlockBytes / sizeof(float));
    const auto buffer = std::make_unique_for_overwrite<float[]>(step);
    for (size_t done = 0; done < count; done += step) {
      const std::span<float> block(buffer.get(), std::min(step, count - done));
      ABSL_RETURN_IF_ERROR(
          floats_->Read((first + done) * sizeof(float),
                        {reinterpret_cast<char*>(block.data()), block.size_bytes()}));
      ConvertToFloat16(block, out + (2 * done));
    }
    return absl::OkStatus();
  }

  PayloadPtr floats_;
};

class Transposed final : public Payload {
 public:
  Transposed(PayloadPtr matrix, uint64_t rows, uint64_t columns)
      : Payload(matrix->size()), matrix_(std::move(matrix)), rows_(rows), columns_(columns) {}

  absl::Status Read(uint64_t offset, std::span<char> out) const override {
    const uint64_t block_bytes = size() / (rows_ * columns_);
    while (!out.empty()) {
      const uint64_t block = offset / block_bytes;
      const uint64_t within = offset % block_bytes;
      const uint64_t source = ((block % rows_) * columns_) + (block / rows_);
      const std::span<char> part = out.first(std::min(out.size(), block_bytes - within));
      ABSL_RETURN_IF_ERROR(matrix_->Read((source * block_bytes) + within, part));
      offset += part.size();
      out = out.subspan(part.size());
    }
    return absl::OkStatus();
  }

 private:
  PayloadPtr matrix_;
  uint64_t rows_;
  uint64_t columns_;
};

class Missing final : public Payload {
 public:
  Missing(uint64_t size, absl::Status error) : Payload(size), error_(std::move(error)) {}

  absl::Status Read(uint64_t /*offset*/, std::span<char> /*out*/) const override { return error_; }
  bool is_available() const override { return false; }

 private:
  absl::Status error_;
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

PayloadPtr Float16Payload(PayloadPtr floats) {
  return std::make_shared<AsFloat16>(std::move(floats));
}

PayloadPtr TransposedPayload(PayloadPtr matrix, uint64_t rows, uint64_t columns) {
  if (rows <= 1 || columns <= 1) return matrix;
  return std::make_shared<Transposed>(std::move(matrix), rows, columns);
}

PayloadPtr MissingPayload(uint64_t size, absl::Status error) {
  return std::make_shared<Missing>(size, std::move(error));
}

}  // namespace onnxmill
