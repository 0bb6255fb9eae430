// What the two ends of a connection agree on, beyond the messages.

#pragma once

#include <array>
#include <utility>

#include "grpc/impl/channel_arg_names.h"

namespace onnxmill {

// A call with this header is refused, as NO_FREE_WORKER, if it would have to wait for a worker.
inline constexpr char kFreeWorkerHeader[] = "onnxmill-free-worker";
inline constexpr char kTraceHeader[] = "traceparent";

// The metadata that goes with a failed call.
inline constexpr char kReasonTrailer[] = "onnxmill-reason";
inline constexpr char kJobIdTrailer[] = "onnxmill-job-id";
// Milliseconds to wait before trying again, under the name that gRPC's own retries use.
inline constexpr char kRetryTrailer[] = "grpc-retry-pushback-ms";
// What the next try should give as Start.scratch_bytes.
inline constexpr char kScratchTrailer[] = "onnxmill-scratch-bytes";

inline constexpr auto kConnectionSettings = std::to_array<std::pair<const char*, int>>({
    // Left to itself, gRPC widens a stream's window whenever the reader lags, as a disk does, and
    // then buffers hundreds of MiB. A fixed 4 MiB still fills 1 Gbit/s at a round trip of 30 ms.
    {GRPC_ARG_HTTP2_BDP_PROBE, 0},
    {GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 4 << 20},
    {GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 4 << 20},
    // Each end pings a silent peer, and permits three times that rate. The answer may have to wait
    // behind a socket buffer full of chunks.
    {GRPC_ARG_KEEPALIVE_TIME_MS, 60'000},
    {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 60'000},
    {GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 20'000},
    {GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0},
});

}  // namespace onnxmill
