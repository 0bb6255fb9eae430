// An input file that a client still has. So it need not send what no pass reads, nor be sent what
// no pass changed.

#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "engine/tensor/payload.h"
#include "files/byte_range.h"
#include "files/model_files.h"

namespace onnxmill {

// Threads may share it.
class Upload {
 public:
  // `withheld` is ascending. The file has zeros there.
  Upload(uint32_t index, std::vector<ByteRange> withheld)
      : index_(index), withheld_(std::move(withheld)) {}

  // In the client's list of files.
  uint32_t index() const { return index_; }

  // Fails with WEIGHTS_NEEDED if any of `range` was withheld.
  absl::Status CheckSent(ByteRange range) const;
  // Fails if that ever did. A pass may take an unreadable tensor for one that it should leave
  // alone, and the result would then depend on what was sent.
  absl::Status CheckNothingWasMissed() const;

 private:
  uint32_t index_;
  std::vector<ByteRange> withheld_;
  mutable std::atomic<bool> was_missed_ = false;
};

// A range of one of the job's input files.
PayloadPtr InputPayload(const ModelFile& file, std::shared_ptr<const Source> source,
                        ByteRange range);

struct Origin {
  uint32_t file;  // In the client's list.
  uint64_t offset;
};

// Where the client has these very bytes, if it does.
std::optional<Origin> OriginOf(const Payload& payload);

}  // namespace onnxmill
