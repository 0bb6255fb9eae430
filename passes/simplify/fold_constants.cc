// Replaces a node whose inputs are all constants by its results.
//
//   y = MatMul(x, Transpose(w))  ->  y = MatMul(x, w')

#include <algorithm>
#include <cmath>

#include "engine/runtime/constant_evaluator.h"
#include "passes/simplify/rule_sets.h"

namespace onnxmill {
namespace {

// What a node or an initializer takes in a file at least, beyond its names and content.
constexpr int64_t kEntryBytes = 12;

// A weight that is stored in fewer bits than it is used in was made so on purpose.
bool Decompresses(const Node& node) {
  if (!Has(node, kCasts)) return false;
  const DataTypeInfo& from = InfoOf(node.inputs()[0]->constant()->type());
  const std::optional<DataType> to =
      node.is("Cast") ? ToDataType(node.Int("to", 0)) : node.inputs()[1]->constant()->type();
  return IsFloat(from.type) && from.bits < 32 && to && InfoOf(*to).bits > from.bits;
}

bool HasOnlyConstantInputs(const Node& node) {
  return node.optional_input(0) != nullptr && std::ranges::all_of(node.inputs(), [](Value* input) {
           return input == nullptr || input->is_constant();
         });
}

// Of a sound node.
bool MayFold(const Node& node) {
  return HasOnlyConstantInputs(node) && !Has(node, kRandom | kMarksQuantization) &&
         node.subgraphs().empty() && !Decompresses(node);
}

uint64_t InputBytes(const Node& node) {
  uint64_t bytes = 0;
  for (const Value* input : node.inputs()) {
    bytes += input != nullptr ? input->constant()->byte_size() : 0;
  }
  return bytes;
}

// The most that a node's results can take, where their dims are not known.
std::optional<uint64_t> BoundOnResults(const Node& node, ConstantReader& reader) {
  const Tensor first = *node.inputs()[0]->constant();
  const uint64_t count = *ElementCount(first.dims());
  if (node.is("NonZero")) return count * std::max<size_t>(1, first.rank()) * sizeof(int64_t);
  if (node.is("Compress")) return first.byte_size();
  if (node.is("Unique")) return first.byte_size() + (3 * count * sizeof(int64_t));
  if (!node.is("Range")) return std::nullopt;
  const auto operand = [&](size_t index) {
    return reader.ScalarOf(node.inputs()[index]).value_or(NAN);
  };
  const double steps = std::abs((operand(1) - operand(0)) / operand(2));
  if (!(steps < 1e15)) return std::nullopt;
  return RawSize(first.type(), static_cast<uint64_t>(steps) + 2);
}

// Empty if there is no telling, as for strings and sequences.
std::optional<uint64_t> ResultBytes(const Node& node, const Analysis& analysis) {
  uint64_t bytes = 0;
  for (const Value* output : node.outputs()) {
    if (output == nullptr) continue;
    const Facts& facts = analysis.Of(output);
    if (!facts.type || facts.type == DataType::kString) return std::nullopt;
    const std::optional<Ints> dims = facts.fixed_dims();
    if (!dims) return BoundOnResults(node, analysis.reader());
    // Past this, a sum of sizes could overflow.
    const uint64_t count = std::min(ElementCount(*dims).value_or(kGiB * kGiB), kGiB * kKiB);
    bytes += RawSize(*facts.type, count);
  }
  return bytes;
}

class Folder {
 public:
  explicit Folder(Rewriter& rewriter)
      : rewriter_(rewriter),
        evaluator_(rewriter.context().spill()),
        max_size_(rewriter.limits().max_fold_size) {}

  void StartRound() { tried_together_.clear(); }

  bool Apply(Match& m) {
    Node& node = m.node();
    if (!MayFold(node)) return false;
    // A weight that is only cut into pieces is gone once all of them are made.
    for (const Value* input : node.inputs()) {
      if (!IsSharedWeight(input) || !tried_together_.insert(input).second) continue;
      const std::vector<Node*> readers = FoldableReaders(*input, node.graph());
      if (readers.empty() || !Fold(readers, m)) continue;
      rewriter_.context().Count("nodes_folded", readers.size() - 1);
      return true;
    }
    return Fold({&node}, m);
  }

  void Report() {
    EditContext& context = rewriter_.context();
    for (const auto& [node, reason] : left_) context.Note(reason, node->is_removed() ? 0 : 1);
    const auto defaults = std::ranges::count_if(
        rewriter_.model().graph().initializers(),
        [](const Value* value) { return value->is_overridable() && value->is_used(); });
    context.WarnOfOverridable(defaults, "initializer");
  }

 private:
  static constexpr std::string_view kUnevaluated = "left_not_evaluated";

  bool IsSharedWeight(const Value* value) const {
    return value != nullptr && value->constant()->is_big() &&
           !rewriter_.analysis().liveness().HasOneReader(*value);
  }

  // Empty unless all of them are.
  std::vector<Node*> FoldableReaders(const Value& weight, const Graph& graph) {
    std::vector<Node*> readers;
    absl::flat_hash_set<const Node*> seen;
    for (const Use& use : weight.uses()) {
      if (!seen.insert(use.node).second) continue;
      if (&use.node->graph() != &graph || !HasOnlyConstantInputs(*use.node)) return {};
      rewriter_.analysis().Infer(*use.node);
      if (!rewriter_.analysis().IsSound(*use.node) || !MayFold(*use.node)) return {};
      readers.push_back(use.node);
    }
    return readers;
  }

  // What the model loses along with `nodes`.
  int64_t FreedBytes(const std::vector<Node*>& nodes) const {
    uint64_t bytes = 0;
    absl::flat_hash_map<const Value*, size_t> reads;
    for (const Node* node : nodes) {
      bytes += kEntryBytes + node->op_type().size() + node->name().size();
      for (const Value* input : node->inputs()) {
        if (input == nullptr) continue;
        bytes += input->name().size();
        if (++reads[input] == input->uses().size() &&
            !rewriter_.analysis().liveness().IsPinned(*input)) {
          bytes += kEntryBytes + input->name().size() + input->constant()->byte_size();
        }
      }
    }
    return static_cast<int64_t>(bytes);
  }

  // The counter for why `nodes` are left, or empty if they are not.
  std::string_view Objection(const std::vector<Node*>& nodes, const Match& m) {
    const Analysis& analysis = m.analysis();
    int64_t growth = -FreedBytes(nodes);
    for (const Node* node : nodes) {
      const std::optional<uint64_t> bytes = ResultBytes(*node, analysis);
      if (const auto known = left_.find(node);
          !bytes || (known != left_.end() && known->second == kUnevaluated)) {
        return kUnevaluated;
      }
      if (std::max(*bytes, InputBytes(*node)) > max_size_ &&
          !ConstantEvaluator::IsLazy(*node, analysis)) {
        return "left_too_big";
      }
      growth += static_cast<int64_t>(*bytes);
    }
    for (const Node* node : nodes) {
      for (const Value* input : node->inputs()) {
        if (IsSharedWeight(input) && std::cmp_greater(growth, input->constant()->byte_size() / 2)) {
          return "left_shared_weight";
        }
      }
    }
    return m.growth().Allows(growth) ? "" : "left_for_growth";
  }

  // All of them, or none.
  bool Fold(const std::vector<Node*>& nodes, Match& m) {
    if (const std::string_view objection = Objection(nodes, m); !objection.empty()) {
      if (nodes.size() == 1) left_[nodes.front()] = objection;
      return false;
    }
    std::vector<std::pair<Value*, Tensor>> results;
    for (const Node* node : nodes) {
      const auto tensors = evaluator_.Evaluate(*node, rewriter_.analysis());
      if (!tensors.ok()) {
        left_[node] = kUnevaluated;
        if (!HasReason(tensors.status(), Reason::kCannotConvert)) m.reader().Fail(tensors.status());
        return false;
      }
      for (size_t next = 0; Value* output : node->outputs()) {
        if (output != nullptr) results.emplace_back(output, (*tensors)[next++]);
      }
    }

    int64_t growth = -FreedBytes(nodes);
    for (auto& [output, tensor] : results) {
      if (!m.liveness().IsNeeded(output)) continue;
      growth += static_cast<int64_t>(tensor.byte_size());
      m.MakeConstant(*output, std::move(tensor));
    }
    m.growth().Spend(growth);
    for (Node* node : nodes) m.Remove(*node);
    return true;
  }

  Rewriter& rewriter_;
  ConstantEvaluator evaluator_;
  uint64_t max_size_;
  absl::flat_hash_map<const Node*, std::string_view> left_;
  ValueSet tried_together_;
};

void FoldConstants(Rewriter& rewriter) {
  const auto folder = std::make_shared<Folder>(rewriter);
  rewriter.BeforeEachRound([folder] { folder->StartRound(); });
  rewriter.Add("nodes_folded", "Any()", [folder](Match& m) { return folder->Apply(m); });
  rewriter.AtEnd([folder] { folder->Report(); });
}

}  // namespace

PassDescriptor FoldConstantsPass() {
  return {
      .name = "fold_constants",
      .summary = "Replace nodes whose inputs are all constants by their results.",
      .details =
          "ONNX Runtime evaluates them. Reshapes, casts and transposes of weights are carried out "
          "as the output is written. Never folded: random operators, the defaults of inputs, "
          "control flow, QuantizeLinear, DequantizeLinear, casts from float16 or narrower to a "
          "wider type (so "
          "compress_weights is not undone), and whatever would copy a shared weight. The counters "
          "that begin with left_ say why other nodes stayed.",
      .options = {MaxGrowthOption(), MaxFoldSizeOption()},
      .reads_weights = true,
      .add_rules = FoldConstants,
  };
}

}  // namespace onnxmill
