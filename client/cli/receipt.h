// A receipt lies beside an output, and says which request has made it. It is only a cache: whatever
// is wrong with one, the work is done again.

#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "client/cli/request_key.h"
#include "files/store.h"

namespace onnxmill::cli {

// The earlier report, if the output is still what this request wrote. Otherwise it calls `run`,
// which lists the files that it writes, and leaves a receipt.
absl::StatusOr<v1::Report> RunIfChanged(
    const Request& request, client::Converter& converter,
    absl::FunctionRef<absl::StatusOr<v1::Report>(std::vector<WrittenFile>&)> run);

}  // namespace onnxmill::cli
