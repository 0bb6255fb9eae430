// Writes operators out in simpler ones, for a runtime that lacks them.
//
//   Softmax(x)  ->  e / ReduceSum(e),  where e = Exp(x - ReduceMax(x))

#include <algorithm>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "engine/edit/name_clashes.h"
#include "engine/operators/traits.h"
#include "engine/rewrite/repairs.h"
#include "passes/fitting/fitting.h"
#include "passes/fitting/lowering.h"
#include "passes/versions/versions.h"

namespace onnxmill {
namespace {

// Without a server's limit. A node takes a few KiB of memory.
constexpr uint64_t kMaxLoweredNodes = 1'000'000;
// No node becomes more than this many.
constexpr uint64_t kMostNodesForOne = 1000;

// The names that an option lists, each as the model or ONNX spells it.
absl::StatusOr<OperatorFilter::Names> OperatorsNamed(const Model& model, const PassOptions& options,
                                                     std::string_view key) {
  std::vector<std::string> known = KnownOperators();
  std::set<std::string> own;
  for (const Node& node : model.AllNodes()) own.insert({node.op_type(), node.full_type()});
  known.insert(known.begin(), own.begin(), own.end());
  if (key == "allow") known.emplace_back(OperatorFilter::kStandard);
  OperatorFilter::Names names;
  for (const std::string& list : options.Strings(key)) {
    for (std::string_view typed :
         absl::StrSplit(list, absl::ByAnyChar(" \t\n,"), absl::SkipEmpty())) {
      const auto same = [&](std::string_view name) {
        return std::ranges::find_if(
            known, [&](const auto& it) { return absl::EqualsIgnoreCase(it, name); });
      };
      const std::string_view bare = typed.substr(typed.rfind('.') + 1);
      if (typed.substr(0, typed.size() - bare.size()) == "ai.onnx.") typed = bare;
      if (const auto found = same(typed); found != known.end()) {
        names.emplace(own.contains(std::string(typed)) ? typed : *found);
      } else if (typed != bare && (key == "allow" || same(bare) != known.end())) {
        names.emplace(typed);  // Of another domain, and not in this model.
      } else {
        std::vector<std::string> nearest;
        std::set<std::string> rest(known.begin(), known.end());
        while (nearest.size() < 3) {
          nearest.push_back(*NearestName(bare, std::vector(rest.begin(), rest.end())));
          rest.erase(nearest.back());
        }
        return Error(Reason::kBadOption, "there is no operator ", Quote(typed),
                     ".\nThe nearest are ", QuoteList(nearest),
                     ". Write one of your own as DOMAIN.NAME.");
      }
    }
  }
  return names;
}

std::vector<Node*> RuledOut(const Model& model, const OperatorFilter& filter) {
  std::vector<Node*> nodes = model.graph().NodesInOrder();
  std::erase_if(nodes, [&](const Node* node) { return !filter.RulesOut(*node); });
  return nodes;
}

// Lowers one node of each kind in a copy of the model, and takes the others to grow as much.
absl::Status CheckGrowth(const Model& model, const OperatorFilter& filter,
                         std::span<Node* const> nodes, const PassContext& context) {
  const uint64_t count = model.node_count();
  const uint64_t limit = context.bounds().max_nodes > 0 ? context.bounds().max_nodes
                                                        : std::max(kMaxLoweredNodes, count);
  if (count + (nodes.size() * kMostNodesForOne) <= limit) return absl::OkStatus();
  CloneMap clone;
  Model copy = model.Clone(&clone);
  PassContext aside = context.Aside();
  Lowering trial(copy, filter, aside);
  absl::flat_hash_map<std::string, int64_t> growth;
  auto total = static_cast<int64_t>(count);
  for (const Node* node : nodes) {
    std::string kind = absl::StrCat(node->full_type(), " ", node->inputs().size());
    for (const Attribute& it : node->attributes()) kind += it.proto.SerializeAsString();
    const auto [entry, is_new] = growth.try_emplace(kind, 0);
    if (is_new && !clone[node]->is_removed()) {
      ABSL_ASSIGN_OR_RETURN(entry->second, trial.Lower(*clone[node]));
    }
    total += entry->second;
  }
  if (std::cmp_less_equal(total, limit)) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "lowering would give about ", total,
               " nodes, more than the limit of ", limit, ".\nLower fewer operators.");
}

absl::Status RefuseRemains(const Lowering::Remains& remains) {
  size_t count = 0;
  std::vector<std::string> lines;
  for (const auto& [kind, names] : remains) {
    count += names.size();
    lines.push_back(absl::StrCat(Shorten(Printable(kind.first), 100), " ",
                                 QuoteList(names, remains.size() > 4 ? 1 : 12 / remains.size()),
                                 ": ", kind.second, "."));
  }
  return Error(Reason::kCannotConvert, Plural(count, "node"), " cannot be lowered.\n",
               absl::StrJoin(lines, "\n"));
}

std::set<std::string> DomainsInUse(const Model& model) {
  std::set<std::string> domains;
  for (const Graph* graph : model.EveryGraph()) {
    for (const Node& node : graph->node_list()) domains.insert(node.domain());
  }
  return domains;
}

absl::Status CheckLoweringOptions(const PassOptions& options) {
  if (options.Has("op") || options.Has("allow")) return absl::OkStatus();
  return Error(Reason::kBadOption,
               "give op=NAME for an operator to be rid of, or allow=NAME for each that may stay.");
}

absl::Status LowerAsAsked(Model& model, PassContext& context) {
  OperatorFilter filter;
  ABSL_ASSIGN_OR_RETURN(filter.banned, OperatorsNamed(model, context.options(), "op"));
  if (context.options().Has("allow")) {
    ABSL_ASSIGN_OR_RETURN(filter.allowed, OperatorsNamed(model, context.options(), "allow"));
  }
  context.NoteFilter(filter);
  return LowerOperators(model, filter, context);
}

}  // namespace

absl::Status LowerOperators(Model& model, const OperatorFilter& filter, PassContext& context) {
  // Types and attributes inside a function depend on the call.
  if (std::ranges::any_of(model.AllNodes(), [&](const Node& it) {
        return (it.graph().function() != nullptr || model.callee(it) != nullptr) &&
               filter.RulesOut(it);
      })) {
    ABSL_RETURN_IF_ERROR(InlineFunctions(model, context));
  }
  const std::vector<Node*> nodes = RuledOut(model, filter);
  if (nodes.empty()) return absl::OkStatus();
  model.ImportDefaultDomain();
  if (model.opset() < 7) {
    return Error(Reason::kCannotConvert, "it takes opset 7, and the model has ", model.opset(),
                 ".\nPut convert_opset(version=13) first.");
  }
  ABSL_RETURN_IF_ERROR(CheckGrowth(model, filter, nodes, context));

  const std::set<std::string> before = DomainsInUse(model);
  Lowering lowering(model, filter, context);
  for (Node* node : nodes) {
    if (!node->is_removed() && filter.RulesOut(*node)) {
      ABSL_RETURN_IF_ERROR(lowering.Lower(*node).status());
    }
  }
  if (!lowering.remains().empty()) return RefuseRemains(lowering.remains());
  RenameClashes(model);
  // Some runtimes refuse a domain that they do not know, used or not.
  const std::set<std::string> after = DomainsInUse(model);
  google::protobuf::erase_if(*model.header().mutable_opset_import(), [&](const auto& it) {
    return !IsDefaultDomain(it.domain()) && before.contains(it.domain()) &&
           !after.contains(it.domain());
  });
  return absl::OkStatus();
}

PassDescriptor LowerOperatorsPass() {
  return {
      .name = "lower_operators",
      .summary = "Write operators out in simpler ones, for a runtime that lacks them.",
      .details =
          "It fails, naming the nodes, if any that it was to be rid of remains. It uses ONNX's own "
          "definition where an operator has one, and has rules for Einsum, Gemm, Softmax, "
          "LogSoftmax and the normalizations. These operators of ONNX Runtime's become standard "
          "ONNX: Gelu, BiasGelu, FastGelu, QuickGelu, FusedConv, FusedGemm, FusedMatMul, the Skip "
          "and Simplified normalizations, RotaryEmbedding, Attention, MultiHeadAttention and "
          "GroupQueryAttention; from opset 21, MatMulNBits and GatherBlockQuantized too. A later "
          "simplify in the chain does not fuse them again, and "
          "the job fails if any other pass brings one back. Functions are inlined if they hold "
          "such a node. It refuses a result of more than 1,000,000 nodes, or on a server of more "
          "than its limit.",
      .options =
          {{.key = "op",
            .type = OptionType::kString,
            .summary =
                "Operators to be rid of, separated by spaces: Gelu, or com.microsoft.Gelu for "
                "that domain's alone.",
            .repeated = true,
            .check = CheckLoweringOptions},
           {.key = "allow",
            .type = OptionType::kString,
            .summary =
                "The only operators that may stay. The word standard stands for all of ONNX's own.",
            .repeated = true}},
      .run = LowerAsAsked,
  };
}

}  // namespace onnxmill
