// Lets a model take an image as cameras and decoders give it.
//
//   x  ->  Gather(Transpose(Cast(pixels)) - mean, reversed channels) / std
//
// In this order, simplify can fold the last two steps into a Conv that pads, and all three into one
// that does not.

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "engine/edit/builder.h"
#include "engine/ir/types.h"
#include "engine/ir/value_index.h"
#include "engine/operators/traits.h"
#include "engine/tensor/float_cast.h"
#include "passes/pass.h"

namespace onnxmill {
namespace {

Floats NumbersOf(const PassOptions& options, std::string_view key) {
  Floats numbers;
  for (const std::string& text : options.Strings(key)) {
    numbers.push_back(std::strtof(text.c_str(), nullptr));
  }
  return numbers;
}

absl::Status CheckStatistics(const PassOptions& options) {
  const Floats mean = NumbersOf(options, "mean");
  const Floats deviation = NumbersOf(options, "std");
  if (!std::ranges::all_of(deviation, [](float it) { return std::isnormal(it); })) {
    return Error(Reason::kBadOption,
                 "std cannot be 0, or beyond float32: the image is divided by it.");
  }
  if (!std::ranges::all_of(mean, [](float it) { return std::isfinite(it); })) {
    return Error(Reason::kBadOption, "mean cannot be beyond float32.");
  }
  const auto are_fractions = [](const Floats& values) {
    return std::ranges::all_of(values, [](float it) { return it > 0 && it < 1; });
  };
  if (options.String("type") == "uint8" &&
      (are_fractions(deviation) || (are_fractions(mean) && std::ranges::max(deviation) <= 1))) {
    return Error(Reason::kBadOption,
                 "this mean and std are for pixels from 0 to 1, and those of uint8 run to 255.\n"
                 "Multiply both by 255, or add type=float32 to give pixels from 0 to 1.");
  }
  if (mean.size() == 1 || deviation.size() == 1 || mean.size() == deviation.size()) {
    return absl::OkStatus();
  }
  return Error(Reason::kBadOption, "there are ", mean.size(), " values of mean and ",
               deviation.size(), " of std.\nGive each once, or once for each channel.");
}

absl::StatusOr<Value*> ImageInput(const Model& model, const PassOptions& options) {
  std::vector<Value*> inputs = model.graph().inputs();
  if (options.Has("input")) return ValueIndex("input", inputs).Find(options.String("input"));
  std::erase_if(inputs, [](const Value* it) { return it->is_initializer(); });
  if (inputs.size() == 1) return inputs.front();
  std::vector<std::string> names;
  std::ranges::transform(inputs, std::back_inserter(names), &Value::name);
  return Error(Reason::kCannotConvert, "the model has ", Plural(inputs.size(), "input"), ": ",
               QuoteList(names), ".\nName the image with input=NAME.");
}

// As the first Conv or Transpose shows, behind arithmetic that keeps the axes.
std::optional<int> ChannelAxisOfReaders(const Value& input) {
  for (const Value* value = &input; value != nullptr;) {
    const Value* next = nullptr;
    for (const auto& [node, index] : value->uses()) {
      if (node->is("Transpose") && node->Ints("perm") == ChannelsMoved(3, 1)) return 3;
      if (index == 0 && (node->is("Conv") || node->is("BatchNormalization"))) return 1;
      if (Has(*node, kElementwise | kKeepsDims)) next = node->optional_output(0);
    }
    value = next;
  }
  return std::nullopt;
}

// Where an input has its channels: first or last, wherever there are as many as there are values,
// or else 1, 3 or 4.
absl::StatusOr<int> ChannelAxisOf(const Value& input, size_t values) {
  const onnx::TypeProto& type = input.declaration(Role::kInput)->proto.type();
  const auto refuse = [&](std::string_view why) {
    return Error(Reason::kCannotConvert, "the input ", Quote(input.name()), " is ",
                 Shorten(Printable(FormatType(type)), 200), ", ", why);
  };
  const onnx::TensorShapeProto& shape = type.tensor_type().shape();
  const std::optional<DataType> element = ToDataType(type.tensor_type().elem_type());
  if (!element || FloatFormat::Of(*element) == nullptr || shape.dim_size() != 4) {
    return refuse(
        "and no image.\nAn image is four axes of floats: a batch, and channels before or after the "
        "height and the width.");
  }
  if (input.is_initializer() || input.is_output()) {
    return refuse("and has a default or is an output too.");
  }
  const auto likelihood = [&](int axis) {
    const int64_t size = DimOf(&shape, axis).value_or(0);
    if (values > 1 && std::cmp_equal(size, values)) return 2;
    return size == 1 || size == 3 || size == 4 ? 1 : 0;
  };
  if (likelihood(1) != likelihood(3)) return likelihood(1) > likelihood(3) ? 1 : 3;
  if (likelihood(1) > 0) {
    if (const std::optional<int> axis = ChannelAxisOfReaders(input)) return *axis;
    return refuse("which could have its channels first or last.\nGive a mean for each channel.");
  }
  return refuse(
      "which does not show where the channels are.\nFix their number with fix_shapes, and unless "
      "it is 1, 3 or 4, give a mean for each.");
}

absl::StatusOr<ImageForm> FormAskedFor(const Value& input, PassContext& context) {
  const PassOptions& options = context.options();
  const onnx::TypeProto::Tensor& type = input.declaration(Role::kInput)->proto.type().tensor_type();
  ImageForm form = {
      .pixel_type = options.String("type") == "uint8" ? DataType::kUint8 : DataType::kFloat,
      .normal_type = static_cast<DataType>(type.elem_type()),
      .pixel_axis = options.String("layout") == "nhwc" ? 3 : 1,
      .reverses_channels = options.Bool("reverse_channels"),
      .mean = NumbersOf(options, "mean"),
      .deviation = NumbersOf(options, "std")};
  const size_t values = std::max(form.mean.size(), form.deviation.size());
  ABSL_ASSIGN_OR_RETURN(form.normal_axis, ChannelAxisOf(input, values));
  const int64_t channels = type.shape().dim(form.normal_axis).dim_value();
  if (values > 1 && std::cmp_not_equal(values, channels)) {
    return Error(Reason::kCannotConvert, "the input ", Quote(input.name()), " has ",
                 Plural(channels, "channel"), ", and mean or std has ", values,
                 " values.\nGive each once, or once for each channel.");
  }
  for (Floats* list : {&form.mean, &form.deviation}) list->resize(channels, float{list->front()});
  return form;
}

// The nodes go before all others. Returns the normalized image.
Value* Normalize(Value& pixels, const ImageForm& form, Analysis& analysis) {
  Builder b(analysis, pixels.graph(), pixels.graph().first_node(), &pixels);
  const auto channels = std::ssize(form.mean);
  const Ints dims = form.normal_axis == 1 ? Ints{channels, 1, 1} : Ints{channels};
  Value* image = &pixels;
  if (form.pixel_type != DataType::kFloat) {
    image = b.Op("Cast", {image}, {{"to", DataType::kFloat}});
  }
  if (form.pixel_axis != form.normal_axis) {
    image =
        b.Op("Transpose", {image}, {{"perm", ChannelsMoved(form.pixel_axis, form.normal_axis)}});
  }
  Ints order(channels);
  Floats mean(channels);
  for (int64_t i = 0; i < channels; ++i) {
    order[i] = form.Counterpart(i);
    mean[i] = form.mean[order[i]];
  }
  if (mean != Floats(channels, 0)) {
    image = b.Op("Sub", {image, b.Constant("mean", Tensor::OfFloats(mean, dims))});
  }
  if (!std::ranges::is_sorted(order)) {
    image = b.Op("Gather", {image, b.Constant("channels", order)}, {{"axis", form.normal_axis}});
  }
  if (form.deviation != Floats(channels, 1)) {
    image = b.Op("Div", {image, b.Constant("std", Tensor::OfFloats(form.deviation, dims))});
  }
  return form.normal_type == DataType::kFloat ? image
                                              : b.Op("Cast", {image}, {{"to", form.normal_type}});
}

absl::Status AddPreprocessing(Model& model, PassContext& context) {
  ABSL_ASSIGN_OR_RETURN(Value * input, ImageInput(model, context.options()));
  if (context.TakesPixels(input->name())) {
    return Error(Reason::kCannotConvert, "the input ", Quote(input->name()),
                 " has its preprocessing already.\nGive all options to one add_preprocessing.");
  }
  ABSL_ASSIGN_OR_RETURN(const ImageForm form, FormAskedFor(*input, context));
  model.ImportDefaultDomain();
  if (model.opset() < 7 || !model.training().empty()) {
    return Error(Reason::kCannotConvert,
                 "it takes opset 7, and a model without training graphs.\nPut convert_opset or "
                 "extract first.");
  }

  onnx::TypeProto::Tensor& type =
      *input->declaration(Role::kInput)->proto.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int>(form.pixel_type));
  *type.mutable_shape() = WithChannelsMoved(type.shape(), form.normal_axis, form.pixel_axis);
  Analysis analysis(model, context.reader());
  const Value* image = input->Interpose([&] { return Normalize(*input, form, analysis); });
  if (image == input) return absl::OkStatus();
  input->DropValueInfo();
  context.interface().images.emplace(input->name(), form);
  context.Count("inputs_preprocessed");
  return absl::OkStatus();
}

}  // namespace

PassDescriptor AddPreprocessingPass() {
  return {
      .name = "add_preprocessing",
      .summary = "Let a model take an image as cameras and decoders give it.",
      .details =
          "The input keeps its name, gets the given type and layout, and (x - mean) / std is "
          "computed inside. Both are in units of pixels, so ImageNet's are 123.675, 116.28, 103.53 "
          "and 58.395, 57.12, 57.375. They are in the model's own order of channels. A later "
          "simplify folds the arithmetic into the first Conv, as far as its padding allows. From "
          "here on in the chain, and for --verify, samples may be pixels or normalized images; one "
          "that could be either is taken for normalized.",
      .options = {{"input", OptionType::kString, "The input, if the model has several."},
                  {.key = "type",
                   .type = OptionType::kString,
                   .summary = "The type of a pixel: uint8 or float32.",
                   .default_value = "uint8",
                   .choices = {"uint8", "float32"}},
                  {.key = "layout",
                   .type = OptionType::kString,
                   .summary = "Where the channels are: nhwc for last, or nchw for first.",
                   .default_value = "nhwc",
                   .choices = {"nhwc", "nchw"}},
                  {.key = "mean",
                   .type = OptionType::kFloat,
                   .summary = "One value, or one for each channel.",
                   .default_value = "0",
                   .repeated = true},
                  {.key = "std",
                   .type = OptionType::kFloat,
                   .summary = "The same.",
                   .default_value = "1",
                   .repeated = true,
                   .check = CheckStatistics},
                  {"reverse_channels", OptionType::kBool,
                   "Take BGR for a model of RGB, or the other way round. Alpha stays last.",
                   "false"}},
      .reforms_inputs = true,
      .run = AddPreprocessing,
  };
}

}  // namespace onnxmill
