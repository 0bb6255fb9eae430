#include "engine/rewrite/repairs.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"

namespace onnxmill {

bool MakeRangeOperandsScalar(Node& node, Analysis& analysis) {
  const auto is_constant = [](const Value* it) { return it != nullptr && it->is_constant(); };
  if (!node.is("Range") || !std::ranges::all_of(node.inputs(), is_constant)) return false;
  std::vector<Value*> lists;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    Value* input = node.inputs()[i];
    const Tensor list = *input->constant();
    if (list.rank() == 1 && list.dims()[0] == 1 && list.type() != DataType::kString) {
      const Tensor scalar(list.type(), {}, list.payload());
      node.set_input(i, &node.graph().AddConstant(input->name(), scalar));
      lists.push_back(input);
    }
  }
  NodeBuilder(analysis, node).Release(lists);
  return !lists.empty();
}

absl::flat_hash_set<const Node*> NodesThatHideAFault(const Analysis& analysis) {
  std::vector<const Node*> pending = analysis.rejected();
  std::erase_if(pending, [](const Node* node) {
    return node->is_removed() || node->graph().parent() == nullptr;
  });
  absl::flat_hash_set<const Node*> nodes;
  while (!pending.empty()) {
    const std::vector<Value*> read = ReadBy(*pending.back());
    pending.pop_back();
    for (const Value* value : read) {
      const Node* producer = value != nullptr ? value->producer() : nullptr;
      if (producer != nullptr && nodes.insert(producer).second) pending.push_back(producer);
    }
  }
  return nodes;
}

}  // namespace onnxmill
