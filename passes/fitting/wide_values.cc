#include "passes/fitting/wide_values.h"

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "engine/operators/operands.h"
#include "engine/operators/traits.h"
#include "engine/runtime/constant_evaluator.h"

namespace onnxmill {
namespace {

absl::StatusOr<bool> AllFitInt32(const Tensor& tensor) {
  bool fits = true;
  ABSL_RETURN_IF_ERROR(ForEachBlock(*tensor.payload(), [&](std::string_view block) {
    Ints numbers(block.size() / sizeof(int64_t));
    std::memcpy(numbers.data(), block.data(), block.size());
    fits = fits && std::ranges::all_of(numbers, FitsInt32);
    return absl::OkStatus();
  }));
  return fits;
}

// Such as the keys or the values of a LabelEncoder.
bool HasWideTable(const Node& node) {
  return !IsDefaultDomain(node.domain()) &&
         std::ranges::any_of(node.attributes(), [](const Attribute& it) {
           return !std::ranges::all_of(it.proto.ints(), FitsInt32);
         });
}

bool OnlySteers(const Use& use) {
  return IsDefaultDomain(use.node->domain()) && IsSteeringOperand(use) && !Has(*use.node, kCounts);
}

class WideValues {
 public:
  WideValues(const Analysis& analysis, TypeChange& change, Spill& spill)
      : analysis_(analysis), change_(change), evaluator_(spill) {}

  absl::Status Find(const Model& model, std::span<const Value* const> unbounded,
                    EditContext& context) {
    for (const Value* value : unbounded) Add(value);
    std::vector<std::string> constants;
    for (const Graph* graph : model.AllGraphs()) {
      for (const Value* value : graph->values()) {
        if (!value->is_defined() || analysis_.Of(value).type != DataType::kInt64) continue;
        ABSL_ASSIGN_OR_RETURN(const std::optional<Tensor> stored, ContentOf(*value));
        ABSL_ASSIGN_OR_RETURN(const bool fits,
                              (stored && MayNarrow(*value) ? AllFitInt32(*stored) : true));
        if (!fits) constants.push_back(value->name());
        if (!fits || IsComputedWide(*value)) Add(value);
      }
    }
    for (Node& node : model.AllNodes()) {
      if (!HasWideTable(node) || node.optional_output(0) == nullptr) continue;
      constants.push_back(node.output()->name());
      KeepWithResults(node);
    }
    while (!pending_.empty()) {
      const Value* value = pending_.back();
      pending_.pop_back();
      Follow(*value);
    }
    context.Note("constants_too_large", std::ssize(constants));
    if (!constants.empty()) {
      context.Warn(absl::StrCat("int32 cannot hold ", QuoteList(constants, 4),
                                ", so the arithmetic on that stays int64."));
    }
    return absl::OkStatus();
  }

 private:
  // What it stores or is filled with, or what follows from small constants alone.
  absl::StatusOr<std::optional<Tensor>> ContentOf(const Value& value) {
    const Node* maker = value.producer();
    if (std::optional<Tensor> stored = value.stored_or_fill()) return stored;
    if (maker == nullptr || analysis_.Of(&value).ints()) return std::nullopt;
    return evaluator_.EvaluateIfSmall(*maker, analysis_);
  }

  // Otherwise it stays as it is, and need not be read.
  bool MayNarrow(const Value& value) const {
    return !value.is_constant() || value.uses().empty() || value.is_output() ||
           std::ranges::any_of(value.uses(), [&](const Use& use) {
             const Signature* signature = analysis_.SignatureOf(*use.node);
             const Parameter* parameter =
                 signature != nullptr ? ParameterAt(signature->inputs, use.index) : nullptr;
             return parameter != nullptr && parameter->Allows({DataType::kInt32});
           });
  }

  bool IsComputedWide(const Value& value) const {
    const Node* maker = value.producer();
    if (value.sparse_initializer() != nullptr) return true;
    if (maker == nullptr || value.is_constant()) return false;
    const std::optional<DataType> source = analysis_.Of(maker->optional_input(0)).type;
    return maker->is("Constant") || maker->is("BitCast") ||
           (Has(*maker, kCasts) && (source == DataType::kUint32 || source == DataType::kUint64 ||
                                    source == DataType::kString)) ||
           std::ranges::any_of(analysis_.Of(&value).content.value_or(Dims()),
                               [](Dim it) { return !FitsInt32(it.number().value_or(0)); });
  }

  void Add(const Value* value) {
    if (analysis_.Of(value).Holds(DataType::kInt64) && change_.pinned.insert(value).second) {
      pending_.push_back(value);
    }
  }

  void Keep(const Node& node) {
    change_.kept.emplace(&node, "it works on a number that int32 may not hold");
  }

  // Constants and sizes were judged by their content. An input that is to become int32 fits.
  void AddOperand(const Value* value) {
    if (value == nullptr || value->is_constant() || analysis_.Of(value).content) return;
    const Node* maker = value->producer();
    const bool is_narrowed_input = maker == nullptr && value->graph().parent() == nullptr &&
                                   !change_.kept_interface.contains(value);
    if (!is_narrowed_input && (maker == nullptr || !Has(*maker, kReadsOnlyDims))) Add(value);
  }

  void KeepWithOperands(Node& node) {
    Keep(node);
    if (!traced_.insert(&node).second) return;
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (!OnlySteers({&node, i})) AddOperand(node.inputs()[i]);
    }
    for (const Graph* inner : node.subgraphs()) {
      for (const Value* output : inner->outputs()) AddOperand(output);
    }
  }

  void KeepWithResults(Node& node) {
    KeepWithOperands(node);
    if (!spread_.insert(&node).second) return;
    for (const Value* output : node.outputs()) Add(output);
    for (const Graph* inner : node.subgraphs()) {
      for (const Value* input : inner->inputs()) Add(input);
    }
  }

  void Follow(const Value& value) {
    change_.kept_interface.insert(&value);
    Node* maker = value.is_input() ? value.graph().parent() : value.producer();
    if (maker != nullptr && !Has(*maker, kReadsOnlyDims)) KeepWithOperands(*maker);
    for (const Declaration* entry : value.declarations()) {
      if (entry->role == Role::kOutput && entry->graph->parent() != nullptr) {
        KeepWithResults(*entry->graph->parent());
      }
    }
    for (const Use& use : value.uses()) {
      if (Has(*use.node, kReadsOnlyDims)) continue;
      OnlySteers(use) ? Keep(*use.node) : KeepWithResults(*use.node);
    }
  }

  const Analysis& analysis_;
  TypeChange& change_;
  ConstantEvaluator evaluator_;
  std::vector<const Value*> pending_;
  absl::flat_hash_set<const Node*> traced_;
  absl::flat_hash_set<const Node*> spread_;
};

}  // namespace

absl::Status KeepWideValues(const Model& model, const Analysis& analysis,
                            std::span<const Value* const> unbounded, TypeChange& change,
                            EditContext& context) {
  return WideValues(analysis, change, context.spill()).Find(model, unbounded, context);
}

}  // namespace onnxmill
