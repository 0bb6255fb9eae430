#include "engine/io/upload.h"

#include <algorithm>
#include <utility>

namespace onnxmill {
namespace {

class Uploaded final : public Payload {
 public:
  Uploaded(std::shared_ptr<const Upload> upload, PayloadPtr bytes, uint64_t offset)
      : Payload(bytes->size()),
        upload_(std::move(upload)),
        bytes_(std::move(bytes)),
        offset_(offset) {}

  absl::Status Read(uint64_t offset, std::span<char> out) const override {
    ABSL_RETURN_IF_ERROR(upload_->CheckSent({offset_ + offset, out.size()}));
    return bytes_->Read(offset, out);
  }

  Origin origin() const { return {upload_->index(), offset_}; }

 private:
  std::shared_ptr<const Upload> upload_;
  PayloadPtr bytes_;
  uint64_t offset_;
};

}  // namespace

absl::Status Upload::CheckSent(ByteRange range) const {
  const auto next = std::ranges::upper_bound(withheld_, range.offset, {}, &ByteRange::end);
  if (range.size == 0 || next == withheld_.end() || next->offset >= range.end()) {
    return absl::OkStatus();
  }
  was_missed_ = true;
  return CheckNothingWasMissed();
}

absl::Status Upload::CheckNothingWasMissed() const {
  if (!was_missed_) return absl::OkStatus();
  return Error(Reason::kWeightsNeeded,
               "the job reads a tensor that was withheld.\nCall again, and send everything.");
}

PayloadPtr InputPayload(const ModelFile& file, std::shared_ptr<const Source> source,
                        ByteRange range) {
  PayloadPtr bytes = FilePayload(std::move(source), range.offset, range.size);
  if (file.upload == nullptr) return bytes;
  return std::make_shared<Uploaded>(file.upload, std::move(bytes), range.offset);
}

std::optional<Origin> OriginOf(const Payload& payload) {
  const auto* uploaded = dynamic_cast<const Uploaded*>(&payload);
  return uploaded != nullptr ? std::optional(uploaded->origin()) : std::nullopt;
}

}  // namespace onnxmill
