#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "engine/ir/node.h"

namespace onnxmill {

// Which operators a model is to do without. A name is an operator's alone, or as Node::full_type
// has it.
struct OperatorFilter {
  using Names = std::set<std::string, std::less<>>;

  // Among `allowed`, it stands for every operator that ONNX defines at the model's opset.
  static constexpr std::string_view kStandard = "standard";

  // A name without a domain is that operator of any domain.
  Names banned;
  // A name without a domain is ONNX's operator; or that of any domain, if ONNX has none.
  std::optional<Names> allowed;

  bool RulesOut(const Node& node) const;
  // For an operator that ONNX defines.
  bool RulesOut(std::string_view op_type) const;
};

}  // namespace onnxmill
