// Computes once what several nodes compute.
//
//   a = Relu(x), b = Relu(x), y = Add(a, b)  ->  a = Relu(x), y = Add(a, a)

#include <algorithm>

#include "engine/onnx/schemas.h"
#include "passes/simplify/rule_sets.h"

namespace onnxmill {
namespace {

// Each piece has its length before it, so that no two lists of pieces give one text.
void Append(std::string& key, std::string_view piece) {
  absl::StrAppend(&key, piece.size(), ":", piece);
}

// Empty for a tensor that is too big to be part of a key.
std::optional<std::string> KeyOf(const Tensor& tensor, ConstantReader& reader) {
  if (tensor.is_big() || tensor.type() == DataType::kString) return std::nullopt;

  std::string key(InfoOf(tensor.type()).name);
  for (const int64_t dim : tensor.dims()) absl::StrAppend(&key, ",", dim);
  return absl::StrCat(key, "=", reader.Take(tensor.payload()->ReadAll()));
}

std::string KeyOf(const Value* value, ConstantReader& reader) {
  const std::optional<Tensor> tensor = value != nullptr ? value->constant() : std::nullopt;
  std::optional<std::string> key = tensor ? KeyOf(*tensor, reader) : std::nullopt;
  return key ? *std::move(key) : absl::StrCat(reinterpret_cast<uintptr_t>(value));
}

// Equal for two nodes only if they compute the same.
std::optional<std::string> KeyOf(const Node& node, ConstantReader& reader) {
  if (Has(node, kRandom | kMarksQuantization) || node.is("Constant")) return std::nullopt;
  std::vector<std::string> inputs;
  for (const Value* input : node.inputs()) inputs.push_back(KeyOf(input, reader));
  if (Has(node, kCommutes)) std::ranges::sort(inputs);

  std::vector<std::string> attributes;
  for (const Attribute& attribute : node.attributes()) {
    if (!attribute.graphs.empty() || !attribute.sparse_tensors.empty()) return std::nullopt;
    if (Schema::Of(node)->IsDefault(attribute.proto)) continue;
    std::string& text = attributes.emplace_back(attribute.proto.SerializeAsString());
    for (const Tensor& tensor : attribute.tensors) {
      const std::optional<std::string> content = KeyOf(tensor, reader);
      if (!content) return std::nullopt;
      Append(text, *content);
    }
  }
  std::ranges::sort(attributes);

  std::string key = absl::StrCat(node.op_type(), " ", inputs.size(), " ");
  for (const std::string& piece : inputs) Append(key, piece);
  for (const std::string& piece : attributes) Append(key, piece);
  for (const Value* output : node.outputs()) key += output != nullptr ? '+' : '-';
  return key;
}

class Subexpressions {
 public:
  void Forget() { first_.clear(); }

  bool Apply(Match& m) {
    Node& node = m.node();
    std::optional<std::string> key = KeyOf(node, m.reader());
    if (!key) return false;
    Outputs& first = first_[*std::move(key)];
    const Outputs outputs(node.outputs().begin(), node.outputs().end());
    const auto is_out_of_reach = [&](const Value* value) {
      return value != nullptr && !node.graph().CanSee(*value);
    };
    if (first.empty() || std::ranges::any_of(first, is_out_of_reach)) first = outputs;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] == nullptr) continue;
      if (outputs[i] == first[i] || !m.CanReplace(*outputs[i], *first[i])) return false;
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] != nullptr) m.Replace(*outputs[i], *first[i]);
    }
    m.Remove(node);
    return true;
  }

 private:
  using Outputs = absl::InlinedVector<Value*, 1>;

  absl::flat_hash_map<std::string, Outputs> first_;
};

void EliminateCommonSubexpressions(Rewriter& rewriter) {
  const auto seen = std::make_shared<Subexpressions>();
  rewriter.BeforeEachRound([seen] { seen->Forget(); });
  rewriter.Add("subexpressions_merged", "Any()", [seen](Match& m) { return seen->Apply(m); });
}

}  // namespace

PassDescriptor EliminateCommonSubexpressionsPass() {
  return {
      .name = "eliminate_common_subexpressions",
      .summary = "Merge nodes that have the same operator, attributes and inputs.",
      .details =
          "Constants under 1 KiB count as the same if they are equal. Random operators, "
          "QuantizeLinear, DequantizeLinear, control "
          "flow, calls of functions and custom operators are never merged.",
      .add_rules = EliminateCommonSubexpressions,
  };
}

}  // namespace onnxmill
