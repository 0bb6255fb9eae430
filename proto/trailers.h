// The metadata that goes with a failed call.

#pragma once

namespace onnxmill {

inline constexpr char kReasonTrailer[] = "onnxmill-reason";
// Milliseconds to wait before trying again, under the name that gRPC's own retries use.
inline constexpr char kRetryTrailer[] = "grpc-retry-pushback-ms";

}  // namespace onnxmill
