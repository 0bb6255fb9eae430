#include "passes/versions/opset_rules.h"

#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_split.h"

namespace onnxmill {
namespace {

using RuleIndex = absl::flat_hash_map<std::pair<std::string_view, int64_t>, const OpsetRule*>;

RuleIndex MakeIndex() {
  RuleIndex index;
  for (const auto rules :
       {OperandRules(), ReshapeRules(), AxisRules(), SamplingRules(), PoolingRules(), LegacyRules(),
        WithdrawnOperatorRules(), NewOperatorRules()}) {
    for (const OpsetRule& rule : rules) {
      for (const std::string_view op_type : absl::StrSplit(rule.op_types, ' ')) {
        index[{op_type, rule.version}] = &rule;
      }
    }
  }
  return index;
}

}  // namespace

OpsetRule::Function FindOpsetRule(std::string_view op_type, int64_t version, Direction direction) {
  static const absl::NoDestructor<RuleIndex> kIndex(MakeIndex());
  const auto found = kIndex->find(std::pair(op_type, version));
  if (found == kIndex->end()) return nullptr;
  return direction == Direction::kUp ? found->second->up : found->second->down;
}

}  // namespace onnxmill
