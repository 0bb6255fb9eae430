// The values of --passes and --variant.

#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "protocol/variants.h"

namespace onnxmill::cli {

// What follows the @ of a chain that has one.
std::optional<std::string_view> ChainFileName(std::string_view text);

struct VariantText {
  std::string_view name;
  std::string_view chain;
};

// The two sides of NAME=CHAIN, if it has that form.
std::optional<VariantText> SplitVariant(std::string_view text);

// A table of the recipes, each with the first sentence of its file.
std::string DescribeRecipes();

// Each is a chain, or @ and then a chain file or the name of a recipe.
// The variants that they name go to `variants`.
absl::StatusOr<Chain> ToChain(std::span<const std::string> texts, Variants& variants);

// Each is NAME=CHAIN, with a chain as above.
absl::StatusOr<Variants> ToVariants(std::span<const std::string> texts);

}  // namespace onnxmill::cli
