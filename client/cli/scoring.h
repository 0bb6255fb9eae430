// Lets the user's own metric choose among the candidates of `optimize`.

#pragma once

#include <string_view>

#include "client/converter.h"

namespace onnxmill::cli {

// `conversion` has the pass `optimize` alone. `command` scores the original, and at most five
// candidates. Each of those is a job of its own, with the chain that the search has reported.
absl::StatusOr<v1::Report> OptimizeByScore(client::Converter& converter,
                                           const client::Conversion& conversion,
                                           std::string_view command);

}  // namespace onnxmill::cli
