#pragma once

#include <filesystem>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "base/error.h"
#include "passes/tensor/payload.h"

namespace onnxmill {

// Scratch space for content that has no cheap random access, so that it is worked out only once.
// The file is made on first use; whoever owns its folder removes it. One thread at a time.
class Spill {
 public:
  using Append = absl::FunctionRef<absl::Status(std::string_view)>;

  explicit Spill(std::filesystem::path path) : path_(std::move(path)) {}

  // The payload of all that `produce` appends.
  absl::StatusOr<PayloadPtr> Store(absl::FunctionRef<absl::Status(Append)> produce);

 private:
  std::filesystem::path path_;
  std::shared_ptr<const Source> source_;
  uint64_t size_ = 0;
};

}  // namespace onnxmill
