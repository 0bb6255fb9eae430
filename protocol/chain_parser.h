#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "onnxmill/v1/job.pb.h"

namespace onnxmill {

using Chain = google::protobuf::RepeatedPtrField<v1::Pass>;

// Reads a chain as people type it:
//
//   infer_shapes(strict), compress_weights(min_bytes = 1KiB), set_metadata(key=a, value="b, c")
//
// A key without a value is true. A value runs to the next comma or closing parenthesis, unless it
// is in single or double quotes; in those, a backslash escapes the quote or itself.
// Only the syntax is checked here: see ValidateChain.
absl::StatusOr<Chain> ParseChain(std::string_view text);

// The same for a file's content, in UTF-8 or, after its byte order mark, UTF-16. A line break does
// what a comma does. A # begins a comment, unless it is in quotes or inside a word. A file
// without a pass is an error: it is more likely to be cut short than to ask for a copy.
absl::StatusOr<Chain> ParseChainFile(std::string_view content);

// Text that ParseChain reads as `chain`.
std::string FormatChain(const Chain& chain);

}  // namespace onnxmill
