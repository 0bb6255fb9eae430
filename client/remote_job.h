#pragma once

#include "client/conversion_files.h"
#include "client/converter.h"
#include "client/exchange.h"  // IWYU pragma: export

namespace onnxmill::client {

// The client's half of one Convert call: uploads, waits, downloads and commits.
absl::StatusOr<v1::Report> RunRemoteJob(const Conversion& conversion, const ConversionFiles& files,
                                        Transfer& transfer, Rpc& rpc);

}  // namespace onnxmill::client
