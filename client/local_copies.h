// Carries out the chunks that say "copy this range of your input".

#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/error.h"
#include "files/byte_range.h"
#include "files/model_files.h"
#include "onnxmill/v1/transfer.pb.h"

namespace onnxmill::client {

// They wait until the call is over: copying gigabytes meanwhile would look like a stalled client.
class LocalCopies {
 public:
  // `inputs` must outlive this object.
  explicit LocalCopies(std::span<const ModelFile> inputs) : inputs_(inputs) {}

  // Checks the source. The chunk's place in the output is the ChunkReceiver's to check.
  absl::Status Check(const v1::Chunk& chunk) const;
  void Add(const v1::Chunk& chunk);

  // Fills the numbered `outputs` in `folder`. `watch` is called on the caller's thread, with the
  // bytes copied so far; an error from it ends the copying.
  absl::Status Run(std::span<const v1::File> outputs, const std::filesystem::path& folder,
                   absl::FunctionRef<absl::Status(uint64_t)> watch) const;

 private:
  struct Copy {
    uint32_t input;
    uint32_t output;
    uint64_t from;
    ByteRange to;
  };

  std::span<const ModelFile> inputs_;
  std::vector<Copy> copies_;
};

}  // namespace onnxmill::client
