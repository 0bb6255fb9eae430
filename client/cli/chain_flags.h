// The values of --passes and --variant.

#pragma once

#include <span>
#include <string>

#include "protocol/variants.h"

namespace onnxmill::cli {

// Each is a chain, or @ and then a chain file or the name of a recipe.
absl::StatusOr<Chain> ToChain(std::span<const std::string> texts);

// Each is NAME=CHAIN, with a chain as above.
absl::StatusOr<Variants> ToVariants(std::span<const std::string> texts);

}  // namespace onnxmill::cli
