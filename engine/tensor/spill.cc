#include "engine/tensor/spill.h"

#include <algorithm>
#include <map>
#include <set>

namespace onnxmill {

// A second file, and the ranges of it that are free.
class Spill::Pool {
 public:
  explicit Pool(File file) : file_(std::move(file)) {}

  const File& file() const { return file_; }
  uint64_t free_bytes() const {
    uint64_t bytes = 0;
    for (const auto& [offset, size] : by_offset_) bytes += size;
    return bytes;
  }

  // Returns the offset of the smallest free range that will do, or else of new space.
  absl::StatusOr<uint64_t> Take(uint64_t size, const ReserveSpace& reserve) {
    const auto found = by_size_.lower_bound({size, 0});
    if (found == by_size_.end()) {
      ABSL_RETURN_IF_ERROR(reserve(size));
      return std::exchange(end_, end_ + size);
    }
    const ByteRange range = {found->second, size};
    ABSL_RETURN_IF_ERROR(Take(range));
    return range.offset;
  }

  absl::Status Take(ByteRange range) {
    const auto next = by_offset_.upper_bound(range.offset);
    const auto free = next != by_offset_.begin() ? std::prev(next) : by_offset_.end();
    if (free == by_offset_.end() || free->first + free->second < range.end()) {
      return Error(Reason::kInternal, "a range of the scratch file is in use twice.");
    }
    const uint64_t begin = free->first;
    const uint64_t end = begin + Remove(free);
    if (begin < range.offset) Release(begin, range.offset - begin);
    if (range.end() < end) Release(range.end(), end - range.end());
    return absl::OkStatus();
  }

  // What another process has added to the file becomes free space.
  absl::Status TakeInGrowth(const ReserveSpace& reserve) {
    ABSL_ASSIGN_OR_RETURN(const FileStamp stamp, file_.Stamp());
    if (stamp.size <= end_) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(reserve(stamp.size - end_));
    Release(end_, stamp.size - end_);
    end_ = stamp.size;
    return absl::OkStatus();
  }

  void Release(uint64_t offset, uint64_t size) {
    if (const auto next = by_offset_.find(offset + size); next != by_offset_.end()) {
      size += Remove(next);
    }
    if (const auto next = by_offset_.lower_bound(offset); next != by_offset_.begin()) {
      if (const auto before = std::prev(next); before->first + before->second == offset) {
        offset = before->first;
        size += Remove(before);
      }
    }
    by_offset_[offset] = size;
    by_size_.emplace(size, offset);
  }

 private:
  uint64_t Remove(std::map<uint64_t, uint64_t>::iterator range) {
    const auto [offset, size] = *range;
    by_offset_.erase(range);
    by_size_.erase({size, offset});
    return size;
  }

  File file_;
  uint64_t end_ = 0;
  std::map<uint64_t, uint64_t> by_offset_;
  std::set<std::pair<uint64_t, uint64_t>> by_size_;
};

class Spill::Loan final : public Payload {
 public:
  Loan(std::shared_ptr<Pool> pool, uint64_t offset, uint64_t size)
      : Payload(size), pool_(std::move(pool)), offset_(offset) {}
  ~Loan() override { pool_->Release(offset_, size()); }

  ByteRange range() const { return {offset_, size()}; }

  absl::Status Read(uint64_t offset, std::span<char> out) const override {
    return pool_->file().Read(offset_ + offset, out);
  }

 private:
  std::shared_ptr<Pool> pool_;
  uint64_t offset_;
};

absl::Status Spill::Reserve(uint64_t bytes) {
  const uint64_t drawn = std::min(bytes, granted_);
  granted_ -= drawn;
  return reserve_(bytes - drawn);
}

absl::Status Spill::Expect(uint64_t bytes) {
  const uint64_t more = bytes - std::min(bytes, pool_ != nullptr ? pool_->free_bytes() : 0);
  std::error_code error;
  const uint64_t available = std::filesystem::space(path_.parent_path(), error).available;
  if (!error && more > available) {
    return Error(Reason::kDiskFull, "the job needs ", FormatSize(more),
                 " of scratch space, and its disk has ", FormatSize(available),
                 ".\nFree some, or give fewer or shorter samples.");
  }
  ABSL_RETURN_IF_ERROR(reserve_(more - std::min(more, granted_)));
  granted_ = std::max(granted_, more);
  return absl::OkStatus();
}

absl::StatusOr<PayloadPtr> Spill::Store(absl::FunctionRef<absl::Status(Append)> produce) {
  if (source_ == nullptr) {
    ABSL_ASSIGN_OR_RETURN(File file, File::CreateUnlinked(path_, "the scratch file"));
    source_ = std::make_shared<Source>(std::move(file));
  }
  const uint64_t start = size_;
  ABSL_RETURN_IF_ERROR(source_->Use([&](const File& file) {
    return produce([&](std::string_view bytes) -> absl::Status {
      ABSL_RETURN_IF_ERROR(Reserve(bytes.size()));
      return file.Write(std::exchange(size_, size_ + bytes.size()), bytes);
    });
  }));
  return FilePayload(source_, start, size_ - start);
}

absl::StatusOr<PayloadPtr> Spill::Copy(const Payload& payload) {
  return Store([&](Append append) { return ForEachBlock(payload, append); });
}

absl::Status Spill::OpenPool() {
  if (pool_ != nullptr) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(File file, File::CreateUnlinked(path_, "the scratch file"));
  pool_ = std::make_shared<Pool>(std::move(file));
  return absl::OkStatus();
}

absl::StatusOr<ByteRange> Spill::CopyToPool(const Payload& payload) {
  ABSL_RETURN_IF_ERROR(OpenPool());
  ABSL_ASSIGN_OR_RETURN(const uint64_t start,
                        pool_->Take(payload.size(), std::bind_front(&Spill::Reserve, this)));
  uint64_t offset = start;
  ABSL_RETURN_IF_ERROR(ForEachBlock(payload, [&](std::string_view block) {
    return pool_->file().Write(std::exchange(offset, offset + block.size()), block);
  }));
  return ByteRange{start, payload.size()};
}

absl::StatusOr<PayloadPtr> Spill::Lend(const Payload& payload) {
  if (payload.size() == 0) return MemoryPayload("");
  ABSL_ASSIGN_OR_RETURN(const ByteRange range, CopyToPool(payload));
  return std::make_shared<Loan>(pool_, range.offset, range.size);
}

void Spill::AfterFork() {
  source_ = nullptr;
  size_ = 0;
}

absl::StatusOr<ByteRange> Spill::Leave(const Payload& payload) {
  if (payload.size() == 0) return ByteRange();
  const auto* loan = dynamic_cast<const Loan*>(&payload);
  return loan != nullptr ? loan->range() : CopyToPool(payload);
}

absl::Status Spill::AfterChild() {
  return pool_->TakeInGrowth(std::bind_front(&Spill::Reserve, this));
}

absl::StatusOr<PayloadPtr> Spill::Claim(ByteRange range) {
  if (range.size == 0) return MemoryPayload("");
  ABSL_RETURN_IF_ERROR(pool_->Take(range));
  return std::make_shared<Loan>(pool_, range.offset, range.size);
}

}  // namespace onnxmill
