#include "passes/fitting/outside_values.h"

#include <algorithm>
#include <ranges>

#include "engine/operators/operands.h"
#include "engine/operators/traits.h"
#include "engine/samples/model_inputs.h"

namespace onnxmill {
namespace {

// Whether the low bits of its result follow from the low bits of this input.
bool WrapsAlike(const Use& use, const Analysis& analysis) {
  const Node& node = *use.node;
  if (Has(node, kCasts)) {
    const std::optional<DataType> type = analysis.Of(node.optional_output(0)).type;
    return type && IsInteger(*type);
  }
  return (TraitsOf(node).moved.contains(use.index) && node.attribute("reduction") == nullptr) ||
         node.is("Add") || node.is("Sub") || node.is("Mul") || node.is("Neg");
}

// Any huge number is a valid end of a Slice. No other place or size of a tensor can be one.
bool IsAPlaceOrASize(const Use& use) {
  const Node& node = *use.node;
  return IsDefaultDomain(node.domain()) && IsSteeringOperand(use) && !node.is("Slice") &&
         !node.is("Range") && !node.is("Unique") && !node.is("NonZero") && !node.is("Loop");
}

// Then it may be a mask of bits, and nothing shows that it holds only 0 and 1.
bool IsMovedToAnOutput(const Value& value, int depth = 8) {
  return value.is_output() || (depth > 0 && std::ranges::any_of(value.uses(), [&](const Use& use) {
                                 const Value* result = use.node->optional_output(0);
                                 return TraitsOf(*use.node).moved.contains(use.index) &&
                                        !Has(*use.node, kCasts) && result != nullptr &&
                                        IsMovedToAnOutput(*result, depth - 1);
                               }));
}

class OutsideValues {
 public:
  OutsideValues(const Model& model, const Analysis& analysis)
      : model_(model), analysis_(analysis), nodes_(model.graph().NodesInOrder()) {}

  std::vector<const Value*> FindUnbounded(const ValueSet& wide_inputs) {
    AddInputs(wide_inputs);
    for (const Node* node : nodes_) AddResultsOf(*node);
    for (const Node* node : nodes_ | std::views::reverse) {
      for (const Value* output : node->outputs()) {
        if (output != nullptr && NeedsAllBits(*output)) needs_all_bits_.insert(output);
      }
    }
    std::erase_if(unbounded_, [&](const Value* it) {
      return analysis_.Of(it).type != DataType::kInt64 || !NeedsAllBits(*it);
    });
    return std::move(unbounded_);
  }

 private:
  void AddInputs(const ValueSet& wide_inputs) {
    absl::flat_hash_map<std::string, ModelInput> known;
    for (ModelInput& it : InputsOf(model_).value_or(std::vector<ModelInput>())) {
      known.emplace(std::string(it.name), std::move(it));
    }
    for (const Value* input : model_.graph().inputs()) {
      const ModelInput& it = known[input->name()];
      if (it.role == v1::ROLE_MASK && !IsMovedToAnOutput(*input)) continue;
      outside_.insert(input);
      if (wide_inputs.contains(input) && !it.table_rows) unbounded_.push_back(input);
    }
    // A state may grow with each turn. The first input of a Loop's body only counts the turns.
    for (const Graph* graph : model_.AllGraphs()) {
      if (graph->parent() == nullptr) continue;
      const std::vector<Value*> inputs = graph->inputs();
      const bool counts = graph->parent()->is("Loop") && !inputs.empty();
      outside_.insert(inputs.begin() + (counts ? 1 : 0), inputs.end());
    }
  }

  // It takes even a place in a tensor past int32.
  bool IsALargeFactor(const Value* value) const {
    return std::ranges::any_of(analysis_.Of(value).ints().value_or(Ints()),
                               [](int64_t it) { return it < -65'536 || it > 65'536; });
  }

  void AddResultsOf(const Node& node) {
    const auto is_outside = [&](const Value* it) { return outside_.contains(it); };
    const bool is_a_hash =
        node.is("Mul") &&
        std::ranges::any_of(node.inputs(), [&](const Value* it) { return IsALargeFactor(it); });
    if (Has(node, kReadsOnlyDims) || (node.subgraphs().empty() && !is_a_hash &&
                                      std::ranges::none_of(node.inputs(), is_outside))) {
      return;
    }
    const std::optional<DataType> from = analysis_.Of(node.optional_input(0)).type;
    const bool adds_two =
        (node.is("Add") || node.is("Sub")) && std::ranges::all_of(node.inputs(), is_outside);
    const bool grows = Has(node, kGrowsIntegers) || adds_two ||
                       node.String("reduction", "none") != "none" ||
                       (Has(node, kCasts) && from && IsFloat(*from));
    for (const Value* output : node.outputs()) {
      const Facts& facts = analysis_.Of(output);
      // TopK and Unique give values first, and then places.
      const bool is_a_place = node.is("ArgMax") || node.is("ArgMin") || node.is("NonZero") ||
                              node.is("NonMaxSuppression") ||
                              (output != node.optional_output(0) && Has(node, kCounts));
      if (output == nullptr || is_a_place || facts.type == DataType::kBool || facts.content) {
        continue;
      }
      outside_.insert(output);
      if (grows) unbounded_.push_back(output);
    }
  }

  bool NeedsAllBits(const Value& value) const {
    return value.is_output() || std::ranges::any_of(value.uses(), [&](const Use& use) {
             if (Has(*use.node, kReadsOnlyDims) || IsAPlaceOrASize(use)) return false;
             if (Has(*use.node, kCasts) &&
                 analysis_.Of(use.node->optional_output(0)).type == DataType::kInt32) {
               return false;
             }
             return !WrapsAlike(use, analysis_) ||
                    std::ranges::any_of(use.node->outputs(), [&](const Value* it) {
                      return needs_all_bits_.contains(it);
                    });
           });
  }

  const Model& model_;
  const Analysis& analysis_;
  const std::vector<Node*> nodes_;
  ValueSet outside_;  // Those whose size depends on what an input holds.
  std::vector<const Value*> unbounded_;
  ValueSet needs_all_bits_;
};

}  // namespace

std::vector<const Value*> FindUnboundedValues(const Model& model, const Analysis& analysis,
                                              const ValueSet& wide_inputs) {
  return OutsideValues(model, analysis).FindUnbounded(wide_inputs);
}

}  // namespace onnxmill
