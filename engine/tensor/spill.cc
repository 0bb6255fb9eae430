#include "engine/tensor/spill.h"

#include <algorithm>
#include <string>

namespace onnxmill {

absl::StatusOr<PayloadPtr> Spill::Store(absl::FunctionRef<absl::Status(Append)> produce) {
  if (source_ == nullptr) {
    ABSL_ASSIGN_OR_RETURN(File file, File::Create(path_, "the scratch file"));
    source_ = std::make_shared<Source>(std::move(file));
  }
  const uint64_t start = size_;
  ABSL_RETURN_IF_ERROR(source_->Use([&](const File& file) {
    return produce([&](std::string_view bytes) -> absl::Status {
      ABSL_RETURN_IF_ERROR(reserve_(bytes.size()));
      return file.Write(std::exchange(size_, size_ + bytes.size()), bytes);
    });
  }));
  return FilePayload(source_, start, size_ - start);
}

absl::StatusOr<PayloadPtr> Spill::Copy(const Payload& payload) {
  return Store([&](Append append) -> absl::Status {
    std::string block;
    for (uint64_t offset = 0; offset < payload.size(); offset += kBlockBytes) {
      block.resize(std::min(kBlockBytes, payload.size() - offset));
      ABSL_RETURN_IF_ERROR(payload.Read(offset, block));
      ABSL_RETURN_IF_ERROR(append(block));
    }
    return absl::OkStatus();
  });
}

}  // namespace onnxmill
