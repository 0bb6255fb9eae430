#include "passes/quantization/attention_inputs.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "engine/analysis/parameters.h"
#include "engine/operators/traits.h"

namespace onnxmill {
namespace {

// A rotary embedding and a cache lie between a layer and its attention, and little else.
constexpr size_t kMostValuesOnTheWay = 128;

// Some of the `whole` channels of a value.
struct ChannelPart {
  ChannelRange range;
  int64_t whole;
};

// If `value` is cut out of the last axis of its node's input.
std::optional<ChannelPart> PartThatIs(const Value& value, const Analysis& analysis) {
  const std::optional<int64_t> begin = StartOnLastAxis(value, analysis);
  if (!begin) return std::nullopt;
  return ChannelPart{{*begin, *begin + *analysis.Of(&value).size(-1)},
                     *analysis.Of(value.producer()->inputs().front()).size(-1)};
}

// Calls `visit` with each node that makes a part of `start`, back to the layers, and with the part
// that was last cut out on the way.
void WalkBack(const Value* start, std::optional<ChannelPart> part, const Analysis& analysis,
              absl::FunctionRef<void(const Node&, const std::optional<ChannelPart>&)> visit) {
  std::vector<std::pair<const Value*, std::optional<ChannelPart>>> ways = {{start, part}};
  ValueSet seen;
  for (size_t i = 0; i < std::min(ways.size(), kMostValuesOnTheWay); ++i) {
    auto [value, known] = ways[i];
    const Node* node = value != nullptr ? value->producer() : nullptr;
    if (node == nullptr || Has(*node, kReadsOnlyDims)) continue;
    visit(*node, known);
    if (Has(*node, kAppliesWeights)) continue;
    if (const std::optional<ChannelPart> cut = PartThatIs(*value, analysis)) known = cut;
    for (const Value* input : node->inputs()) {
      const bool is_an_index = IsInteger(analysis.Of(input).type.value_or(DataType::kFloat));
      if (!is_an_index && seen.insert(input).second) ways.emplace_back(input, known);
    }
  }
}

}  // namespace

AttentionInputs FindAttentionInputs(const Model& model, const Analysis& analysis) {
  AttentionInputs found;
  const auto trace = [&](const Value* start, std::optional<ChannelPart> part, auto role) {
    WalkBack(start, part, analysis, [&](const Node& node, const std::optional<ChannelPart>& it) {
      const std::optional<int64_t> width = analysis.Of(node.optional_output(0)).size(-1);
      if (!width || TraitsOf(node).weight != WeightUse::kMatrix) return;
      found[&node].*role = it && it->whole == width ? it->range : ChannelRange{0, *width};
    });
  };
  for (const Node* node : model.graph().NodesInOrder()) {
    if (Has(*node, kAttends) && node->optional_input(1) != nullptr) {
      trace(node->optional_input(1), {}, &KeysAndValues::keys);
      trace(node->optional_input(2), {}, &KeysAndValues::values);
    } else if (Has(*node, kAttends) && node->attribute("kv_num_heads") != nullptr) {
      // Its first input has the queries, the keys and the values.
      const auto count = [&](std::string_view name) {
        return std::clamp<int64_t>(node->Int(name, 1), 1, INT32_MAX);
      };
      const int64_t groups = count("kv_num_heads");
      const int64_t whole = analysis.Of(node->optional_input(0)).size(-1).value_or(0);
      const int64_t size = whole / (count("num_heads") + (2 * groups)) * groups;
      trace(node->optional_input(0), ChannelPart{{whole - (2 * size), whole - size}, whole},
            &KeysAndValues::keys);
      trace(node->optional_input(0), ChannelPart{{whole - size, whole}, whole},
            &KeysAndValues::values);
    } else if (node->is("MatMul")) {
      // A weight on the right leads to no layer.
      bool follows_softmax = false;
      WalkBack(node->optional_input(0), {}, analysis,
               [&](const Node& it, const auto&) { follows_softmax |= it.is("Softmax"); });
      trace(node->optional_input(1), {},
            follows_softmax ? &KeysAndValues::values : &KeysAndValues::keys);
    }
  }
  return found;
}

}  // namespace onnxmill
