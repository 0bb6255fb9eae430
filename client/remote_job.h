#pragma once

#include <optional>
#include <vector>

#include "client/conversion_files.h"
#include "client/converter.h"
#include "client/rpc.h"
#include "files/byte_range.h"

namespace onnxmill::client {

// What the calls of one job share.
struct Transfer {
  // What to offer to leave out of each input file; or nothing.
  std::vector<std::vector<ByteRange>> withheld;
  std::optional<Clock::time_point> deadline;
  uint64_t sent_bytes = 0;
  uint64_t received_bytes = 0;
  uint64_t scratch_bytes = 0;  // What an earlier try turned out to need.
};

// The client's half of one Convert call: uploads, waits, downloads and commits.
absl::StatusOr<v1::Report> RunRemoteJob(const Conversion& conversion, const ConversionFiles& files,
                                        Transfer& transfer, Rpc& rpc);

}  // namespace onnxmill::client
