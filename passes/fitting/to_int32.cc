// Narrows int64 to int32 wherever an operator takes that.
//
//   Reshape(x, Mul(Shape(y), c))  ->  Reshape(x, Cast<int64>(Mul(Cast<int32>(Shape(y)), c: int32)))

#include <algorithm>
#include <limits>
#include <utility>

#include "base/text.h"
#include "engine/edit/builder.h"
#include "engine/operators/runtime_gaps.h"
#include "engine/operators/traits.h"
#include "engine/rewrite/retype.h"
#include "passes/fitting/outside_values.h"
#include "passes/fitting/wide_values.h"
#include "passes/precision/precision.h"

namespace onnxmill {
namespace {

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
        // Going backwards, ONNX Runtime gives the largest number of each type a meaning of its own.
        const bool is_largest = number == std::numeric_limits<int64_t>::max();
        if (FitsInt32(number)) continue;
        number = std::clamp<int64_t>(number, std::numeric_limits<int32_t>::min(),
                                     std::numeric_limits<int32_t>::max() - (is_largest ? 0 : 1));
      }
      Builder builder(analysis, *graph, nullptr, value);
      Value* clamped = builder.Constant("clamped", Tensor::OfInts(numbers, tensor->dims()));
      for (const Use& use : bounds) use.node->set_input(use.index, clamped);
      builder.Release({value});
      context.Count("bounds_clamped");
    }
  }
}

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
  std::vector<const Value*> unbounded;
  if (!context.options().Bool("assume_fit")) {
    unbounded = FindUnboundedValues(model, analysis, change.kept_interface);
  }
  context.Note("values_unbounded", std::ssize(unbounded));
  if (!unbounded.empty()) {
    std::vector<std::string> names;
    std::ranges::transform(unbounded, std::back_inserter(names), &Value::name);
    context.Warn(absl::StrCat("inputs may take ", QuoteList(names, 4),
                              " past int32, so the arithmetic on that stays int64. If they never "
                              "do, use to_int32(assume_fit)."));
  }
  ABSL_RETURN_IF_ERROR(KeepWideValues(model, analysis, unbounded, change, context));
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
          "huge bounds of a Slice are clamped. A constant that does not fit keeps int64, with the "
          "arithmetic before and after it, and gets a warning. So does what inputs may take past "
          "2,147,483,647, as a hash or a timestamp goes: an input that stays int64, "
          "an integer that is cast from an input's floats, and a product or a total of what comes "
          "from any input. Masks and indices are narrowed. "
          "Functions are inlined.",
      .options = {{.key = "keep_io",
                   .type = OptionType::kString,
                   .summary =
                       "Which inputs and outputs stay int64: true for all, false for none, or a "
                       "name, in which * stands for any text.",
                   .default_value = "true",
                   .repeated = true},
                  {"assume_fit", OptionType::kBool,
                   "Vouch that all that is computed from the inputs fits int32.", "false"}},
      .run = ToInt32,
  };
}

}  // namespace onnxmill
