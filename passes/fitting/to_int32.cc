// Narrows int64 to int32 wherever an operator takes that.
//
//   Reshape(x, Mul(Shape(y), c))  ->  Reshape(x, Cast<int64>(Mul(Cast<int32>(Shape(y)), c: int32)))

#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>

#include "base/text.h"
#include "engine/operators/operands.h"
#include "engine/operators/runtime_gaps.h"
#include "engine/operators/traits.h"
#include "engine/rewrite/builder.h"
#include "engine/rewrite/retype.h"
#include "passes/precision/precision.h"

namespace onnxmill {
namespace {

bool FitsInt32(int64_t number) { return std::in_range<int32_t>(number); }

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

// Whether the value goes nowhere but into starts, ends and steps, where any huge number means the
// same.
bool OnlyBoundsSlices(const Use& use, int depth = 4) {
  const Node& node = *use.node;
  if (node.is("Slice") && (use.index == 1 || use.index == 2 || use.index == 4)) return true;
  const auto bounds = [&](const Value* output) {
    return output != nullptr && !output->is_output() &&
           std::ranges::all_of(output->uses(),
                               [&](const Use& it) { return OnlyBoundsSlices(it, depth - 1); });
  };
  return depth > 0 && IsDefaultDomain(node.domain()) && TraitsOf(node).moved.contains(use.index) &&
         (!Has(node, kCasts) || ToDataType(node.Int("to", 0)) == DataType::kInt64) &&
         std::ranges::all_of(node.outputs(), bounds);
}

void ClampSliceBounds(const Model& model, Analysis& analysis, PassContext& context) {
  for (Graph* graph : model.AllGraphs()) {
    for (Value* value : graph->values()) {
      const std::optional<Tensor> tensor = value->constant();
      if (!tensor || tensor->type() != DataType::kInt64 || tensor->is_big()) continue;
      Ints numbers = context.reader().IntsOf(value).value_or(Ints());
      if (std::ranges::all_of(numbers, FitsInt32)) continue;
      std::vector<Use> bounds;
      std::ranges::copy_if(value->uses(), std::back_inserter(bounds),
                           [](const Use& it) { return OnlyBoundsSlices(it); });
      if (bounds.empty()) continue;
      for (int64_t& number : numbers) {
        number = std::clamp<int64_t>(number, std::numeric_limits<int32_t>::min(),
                                     std::numeric_limits<int32_t>::max());
      }
      Builder builder(analysis, *graph, nullptr, value);
      Value* clamped = builder.Constant("clamped", Tensor::OfInts(numbers, tensor->dims()));
      for (const Use& use : bounds) use.node->set_input(use.index, clamped);
      builder.Release({value});
      context.Count("bounds_clamped");
    }
  }
}

// Finds the values that int32 may not hold, and keeps all that is computed from them.
class WideValues {
 public:
  WideValues(const Analysis& analysis, TypeChange& change) : analysis_(analysis), change_(change) {}

  absl::Status Find(const Model& model, PassContext& context) {
    std::vector<std::string> constants;
    for (const Graph* graph : model.AllGraphs()) {
      for (const Value* value : graph->values()) {
        if (!value->is_defined() || analysis_.Of(value).type != DataType::kInt64) continue;
        const std::optional<Tensor> stored = StoredIn(*value);
        ABSL_ASSIGN_OR_RETURN(const bool fits,
                              (stored && MayNarrow(*value) ? AllFitInt32(*stored) : true));
        if (!fits) constants.push_back(value->name());
        if (!fits || IsComputedWide(*value)) Add(value);
      }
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
  static std::optional<Tensor> StoredIn(const Value& value) {
    const Node* maker = value.producer();
    const Attribute* fill =
        maker != nullptr && maker->is("ConstantOfShape") ? maker->attribute("value") : nullptr;
    return fill != nullptr && !fill->tensors.empty() ? fill->tensors.front() : value.stored();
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

  void KeepWithResults(const Node& node) {
    Keep(node);
    if (!spread_.insert(&node).second) return;
    for (const Value* output : node.outputs()) Add(output);
    for (const Graph* inner : node.subgraphs()) {
      for (const Value* input : inner->inputs()) Add(input);
    }
  }

  void Follow(const Value& value) {
    change_.kept_interface.insert(&value);
    if (value.producer() != nullptr) Keep(*value.producer());
    for (const Declaration* entry : value.declarations()) {
      if (entry->role == Role::kOutput && entry->graph->parent() != nullptr) {
        KeepWithResults(*entry->graph->parent());
      }
    }
    for (const Use& use : value.uses()) {
      if (Has(*use.node, kReadsOnlyDims)) continue;
      const bool only_steers = IsSteeringOperand(use) && !Has(*use.node, kCounts);
      only_steers ? Keep(*use.node) : KeepWithResults(*use.node);
    }
  }

  const Analysis& analysis_;
  TypeChange& change_;
  std::vector<const Value*> pending_;
  absl::flat_hash_set<const Node*> spread_;
};

// ONNX Runtime takes what it knows of a size for an int64, and then refuses the other operands.
bool IsRangeOverSize(const Node& node, const Analysis& analysis) {
  return node.is("Range") && std::ranges::any_of(node.inputs(), [&](const Value* it) {
           return it != nullptr && !it->is_constant() && analysis.Of(it).content;
         });
}

absl::Status ToInt32(Model& model, PassContext& context) {
  ABSL_RETURN_IF_ERROR(PrepareToRetype(model, DataType::kInt64, DataType::kInt32, context));
  Analysis analysis = Analysis::OfModel(model, context.reader());
  RemoveIdleCasts(model, analysis, DataType::kInt64, context);
  ClampSliceBounds(model, analysis, context);
  if (context.counter("bounds_clamped") > 0) analysis = Analysis::OfModel(model, context.reader());

  TypeChange change = {.from = DataType::kInt64, .to = DataType::kInt32};
  ABSL_ASSIGN_OR_RETURN(change.kept_interface, InterfaceToKeep(model, context.options()));
  ABSL_RETURN_IF_ERROR(WideValues(analysis, change).Find(model, context));
  for (const Node& node : model.AllNodes()) {
    // Such as a LabelEncoder, whose attributes have to match the type.
    if (!IsDefaultDomain(node.domain())) change.kept.emplace(&node, "it is of another domain");
    if (LacksInt32Kernel(node) || IsRangeOverSize(node, analysis)) {
      change.kept.emplace(&node, "ONNX Runtime cannot run it in int32");
    }
    if (!node.is("Loop")) continue;
    for (const Graph* body : node.subgraphs()) {
      // The first is the number of the turn.
      if (!body->inputs().empty()) change.pinned.insert(body->inputs().front());
    }
  }
  Retype(model, analysis, std::move(change), context);
  return absl::OkStatus();
}

}  // namespace

PassDescriptor ToInt32Pass() {
  return {
      .name = "to_int32",
      .summary = "Narrow int64 to int32, for a runtime that lacks it or is slow at it.",
      .details =
          "Casts stand only where an operator takes or gives nothing but int64, as Shape and "
          "Reshape do, or where ONNX Runtime has nothing else; the report names those nodes. The "
          "huge bounds of a Slice are clamped. A constant that does not fit keeps int64, with all "
          "that is computed from it, and gets a warning. Other values are taken to fit, so check a "
          "model that hashes or counts past 2,147,483,647 with --verify on real samples. Functions "
          "are inlined.",
      .options = {{.key = "keep_io",
                   .type = OptionType::kString,
                   .summary =
                       "Which inputs and outputs stay int64: true for all, false for none, or a "
                       "name, in which * stands for any text.",
                   .default_value = "true",
                   .repeated = true}},
      .run = ToInt32,
  };
}

}  // namespace onnxmill
