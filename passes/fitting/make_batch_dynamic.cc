// Frees a batch whose size was fixed at export.
//
//   x: [1, 8],  Reshape(x, [1, 2, 4])  ->  x: [batch, 8],  Reshape(x, [-1, 2, 4])

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "base/text.h"
#include "engine/ir/types.h"
#include "engine/ir/value_index.h"
#include "passes/fitting/batch_tracer.h"
#include "passes/fitting/inner_batch.h"
#include "passes/versions/versions.h"

namespace onnxmill {
namespace {

struct BatchInput {
  Value* value;
  int64_t axis;

  const onnx::TensorShapeProto* shape() const {
    return ShapeOf(&value->declaration(Role::kInput)->proto.type());
  }
  std::optional<int64_t> size() const { return DimOf(shape(), axis); }
};

// NAME or NAME:AXIS. Names have colons too.
absl::StatusOr<BatchInput> NamedInput(const std::string& text, const ValueIndex& inputs) {
  absl::StatusOr<Value*> value = inputs.Find(text);
  int64_t axis = 0;
  const size_t colon = text.rfind(':');
  if (!value.ok() && colon != std::string::npos &&
      absl::SimpleAtoi(text.substr(colon + 1), &axis)) {
    value = inputs.Find(text.substr(0, colon));
  }
  ABSL_RETURN_IF_ERROR(value.status());
  const BatchInput input = {*value, axis};
  if (input.shape() != nullptr && axis >= 0 && axis < input.shape()->dim_size() &&
      !(*value)->is_initializer()) {
    return input;
  }
  return Error(Reason::kCannotConvert, "the input ", Quote((*value)->name()),
               " has a default, or no axis ", axis, ".");
}

// A recurrent operator has the batch on the second axis of its sequence and its states.
int64_t UsualBatchAxis(const Value& input) {
  const auto is_second = [](const Use& use) {
    return TraitsOf(*use.node).weight == WeightUse::kRecurrent && use.node->Int("layout", 0) == 0 &&
           (use.index == 0 || use.index == 5 || use.index == 6);
  };
  return std::ranges::any_of(input.uses(), is_second) ? 1 : 0;
}

// Without names, the first input of several axes decides on the size, and all that have that size
// take part.
absl::StatusOr<std::vector<BatchInput>> BatchInputs(const Model& model, PassContext& context) {
  std::vector<BatchInput> inputs;
  const ValueIndex index("input", model.graph().inputs());
  for (const std::string& text : context.options().Strings("input")) {
    ABSL_ASSIGN_OR_RETURN(const BatchInput input, NamedInput(text, index));
    inputs.push_back(input);
    if (input.size() == inputs.front().size()) continue;
    return Error(Reason::kCannotConvert, "the inputs ", Quote(inputs.front().value->name()),
                 " and ", Quote(input.value->name()),
                 " have different sizes where the batch should be.");
  }
  if (!inputs.empty()) return inputs;

  for (Value* value : model.graph().inputs()) {
    const BatchInput input = {value, UsualBatchAxis(*value)};
    if (!value->is_initializer() && input.shape() != nullptr &&
        input.axis < input.shape()->dim_size()) {
      inputs.push_back(input);
    }
  }
  if (inputs.empty()) {
    return Error(Reason::kCannotConvert, "no input has an axis that could be a batch.");
  }
  const auto leader =
      std::ranges::find_if(inputs, [](const BatchInput& it) { return it.shape()->dim_size() > 1; });
  const std::optional<int64_t> size = (leader != inputs.end() ? *leader : inputs.front()).size();
  std::vector<std::string> others;
  std::erase_if(inputs, [&](const BatchInput& it) {
    if (it.size() != size) others.push_back(it.value->name());
    return it.size() != size;
  });
  if (size && !others.empty()) {
    context.Warn(absl::StrCat(
        "all rows share ", QuoteList(others),
        ". If that has a batch too, name each input that has one with input=NAME:AXIS."));
  }
  return inputs;
}

// What is recorded for the values inside has to hold for any size.
void ForgetFixedSizes(Graph& graph, const BatchTracer& tracer) {
  graph.UndeclareIf(Role::kValueInfo,
                    [&](const Declaration& it) { return tracer.PlaceOf(it.value).has_value(); });
  if (graph.parent() == nullptr) return;
  for (const Role role : {Role::kInput, Role::kOutput}) {
    for (Declaration& entry : graph.declarations(role)) {
      const std::optional<BatchPlace> place = tracer.PlaceOf(entry.value);
      const onnx::TensorShapeProto* shape = ShapeOf(&entry.proto.type());
      if (!place || shape == nullptr || place->axis >= shape->dim_size()) continue;
      MutableShape(*entry.proto.mutable_type())
          ->mutable_dim(static_cast<int>(place->axis))
          ->Clear();
    }
  }
}

absl::Status NameTheBatch(Graph& graph, const BatchTracer& tracer, const Analysis& analysis,
                          int64_t size, PassContext& context) {
  const std::string& name = context.options().String("name");
  for (const Role role : {Role::kInput, Role::kOutput}) {
    for (Declaration& entry : graph.declarations(role)) {
      const std::optional<BatchPlace> place = tracer.PlaceOf(entry.value);
      if (place && place->outer != 1) {
        return Error(Reason::kCannotConvert,
                     "the rows of a batch would be interleaved in the output ",
                     Quote(entry.value->name()), ".\nExport the model with a dynamic batch.");
      }
      if (ShapeOf(&entry.proto.type()) == nullptr) continue;
      for (int64_t axis = 0;
           DeclaredDim& dim : *MutableShape(*entry.proto.mutable_type())->mutable_dim()) {
        if (place && place->axis == axis) {
          if (place->list != nullptr) {
            dim.Clear();
          } else if (const std::optional<int64_t> whole = analysis.Of(entry.value).size(axis)) {
            dim.set_dim_param(whole == size ? name : absl::StrCat(*whole / size, "*", name));
          } else if (size == 1 && !dim.dim_param().empty()) {
            dim.set_dim_param(absl::StrCat(dim.dim_param(), "*", name));
          } else {
            dim.clear_value();
          }
        } else if (role == Role::kInput && dim.dim_param() == name) {
          return Error(Reason::kCannotConvert, "the input ", Quote(entry.value->name()),
                       " has a dimension named ", Quote(name),
                       " already.\nGive the batch another name.");
        }
        ++axis;
      }
    }
  }
  return absl::OkStatus();
}

// What depends on no input's row is computed once for the whole batch.
absl::Status CheckSharesNoDraw(const Model& model, const BatchTracer& tracer,
                               const Analysis& analysis) {
  for (const Node& node : model.AllNodes()) {
    const Value* output = node.optional_output(0);
    const bool is_idle = node.is("Dropout") && (node.optional_input(2) == nullptr ||
                                                analysis.Of(node.inputs()[2]).ints() == Ints{0});
    if (!Has(node, kRandom) || is_idle || output == nullptr || tracer.PlaceOf(output)) continue;
    return Error(Reason::kCannotConvert, "all rows would share the random numbers of ",
                 node.Describe(), ".\nExport the model with a dynamic batch.");
  }
  return absl::OkStatus();
}

absl::Status MakeBatchDynamic(Model& model, PassContext& context) {
  ABSL_ASSIGN_OR_RETURN(std::vector<BatchInput> inputs, BatchInputs(model, context));
  const int64_t size = inputs.front().size().value_or(0);
  if (size == 0) {
    std::map<std::string, int64_t> axes;
    for (const BatchInput& input : inputs) axes.emplace(input.value->name(), input.axis);
    context.Warn("the inputs have no fixed batch, so there is none to free.");
    return CheckTakesAnyBatch(model, axes, context.reader());
  }
  if ((model.opset() != 0 && model.opset() < 9) || !model.training().empty()) {
    return Error(Reason::kCannotConvert,
                 "it takes opset 9, and a model without training graphs.\nPut convert_opset or "
                 "extract first.");
  }
  if (!model.functions().empty()) {
    ABSL_RETURN_IF_ERROR(InlineFunctions(model, context));
    PassContext aside = context.Aside(context.options());
    ABSL_ASSIGN_OR_RETURN(inputs, BatchInputs(model, aside));
  }
  Analysis analysis = Analysis::OfModel(model, context.reader(), Hints::kShapes);
  BatchEditor editor(analysis, *inputs.front().value, inputs.front().axis, size);
  BatchTracer tracer(analysis, editor);
  for (const BatchInput& input : inputs) tracer.Set(*input.value, {input.axis});
  ABSL_RETURN_IF_ERROR(tracer.Trace(model.graph()));

  ABSL_RETURN_IF_ERROR(CheckSharesNoDraw(model, tracer, analysis));
  ABSL_RETURN_IF_ERROR(tracer.SettleOutputs(model.graph(), inputs.front().axis));
  for (const Value* value : model.graph().values()) {
    const std::optional<BatchPlace> place = tracer.PlaceOf(value);
    if (place && place->outer == 1 && !tracer.has_lists()) {
      context.interface().batch_axes[value->name()] = place->axis;
    }
  }
  ABSL_RETURN_IF_ERROR(NameTheBatch(model.graph(), tracer, analysis, size, context));
  editor.Apply(context);
  for (Graph* graph : model.AllGraphs()) ForgetFixedSizes(*graph, tracer);
  context.Count("inputs_freed", inputs.size());
  return absl::OkStatus();
}

}  // namespace

PassDescriptor MakeBatchDynamicPass() {
  return {
      .name = "make_batch_dynamic",
      .summary = "Free a batch whose size was fixed at export.",
      .details =
          "It follows the batch from the inputs through the graph, so each row gives what it gave "
          "alone. It adjusts the sizes in Reshape, Expand, Resize and Slice, and gives each row "
          "its copy "
          "of constants such as a class token or a recurrent state. An output that is the same for "
          "all rows is repeated for each, if it has an axis for the batch. The detections of a "
          "NonMaxSuppression are listed row after row, and an output has to have the column that "
          "says whose each is. A model that mixes its rows, or whose rows would share a random "
          "draw, is "
          "refused, naming the node, and so is one with an operator that it has no rule for. "
          "--verify compares batches of three samples with three single runs; with such a list, it "
          "compares single runs. Functions are "
          "inlined.",
      .options =
          {{.key = "name",
            .type = OptionType::kString,
            .summary = "The name of the new dimension.",
            .default_value = "batch",
            .check =
                [](const PassOptions& options) {
                  return options.String("name").empty()
                             ? Error(Reason::kBadOption, "name cannot be empty.")
                             : absl::OkStatus();
                }},
           {.key = "input",
            .type = OptionType::kString,
            .summary =
                "NAME or NAME:AXIS of an input that has the batch. By default, each whose first "
                "axis has the size of the first input's.",
            .repeated = true}},
      .run = MakeBatchDynamic,
  };
}

}  // namespace onnxmill
