// Stores weights as integers of 8 or 4 bits. The arithmetic stays float.
//
//   MatMul(x, w: float32)  ->  MatMul(x, DequantizeLinear(w_quantized: int8, w_scales))

#include <algorithm>
#include <bit>
#include <vector>

#include "base/text.h"
#include "passes/precision/precision.h"
#include "passes/quantization/delicate_layers.h"
#include "passes/quantization/hidden_layers.h"
#include "passes/quantization/weight_search.h"
#include "passes/quantization/wide_ranges.h"
#include "passes/versions/versions.h"

namespace onnxmill {
namespace {

absl::StatusOr<Form> ReadForm(const PassOptions& options) {
  const int64_t bits = options.Int("bits");
  const bool for_runtime = options.String("format") == "matmul_nbits";
  const bool casts = options.String("format") == "cast";
  const bool for_tensorrt = options.String("target") == "tensorrt";
  int64_t usual = for_runtime || bits == 4 ? 32 : 0;
  if (for_tensorrt && bits == 4) usual = 128;
  const int64_t block = options.Has("block_size") ? options.Int("block_size") : usual;
  if (for_runtime && (block < 16 || block > 256 || !std::has_single_bit<uint64_t>(block))) {
    return Error(Reason::kBadOption,
                 "with matmul_nbits, block_size is 16, 32, 64, 128 or 256, not ", block, ".");
  }
  if (casts && (bits != 8 || block != 0)) {
    return Error(Reason::kBadOption,
                 "format=cast has 8 bits and a scale for each channel.\nDrop bits and block_size.");
  }
  if (for_tensorrt &&
      (casts || for_runtime || (bits == 4 ? block != 64 && block != 128 : block != 0))) {
    return Error(Reason::kBadOption,
                 "TensorRT takes the standard format, with a block_size of 64 or 128 at 4 bits and "
                 "of 0 at 8.\nDrop format and block_size.");
  }
  if (block != 0 && (block < 4 || std::cmp_greater(block, kMaxQuantizedSide))) {
    return Error(Reason::kBadOption, "block_size is 0, or from 4 to ", kMaxQuantizedSide, ", not ",
                 block, ".");
  }
  if (!for_runtime && options.Has("accuracy_level")) {
    return Error(Reason::kBadOption,
                 "accuracy_level is an attribute of MatMulNBits.\nAdd format=matmul_nbits.");
  }
  for (const char* key : {"byte_scales", "mixed", "scale_channels"}) {
    if (for_runtime || !options.Bool(key)) continue;
    return Error(Reason::kBadOption, key, " is for MatMulNBits.\nAdd format=matmul_nbits.");
  }
  if (bits == 8 && (options.Has("max_size") || options.Bool("mixed"))) {
    return Error(Reason::kBadOption, options.Bool("mixed") ? "mixed" : "max_size",
                 " chooses between 4 bits and 8.\nAdd bits=4.");
  }
  if (options.Bool("scale_channels") && options.String("method") == "nearest") {
    return Error(Reason::kBadOption, "scale_channels follows from calibration.\nAdd method=gptq.");
  }
  Form form = {.bits = static_cast<int>(bits),
               .block_size = static_cast<uint64_t>(block),
               .symmetric = options.Bool("symmetric") || for_tensorrt};
  if (casts) form.format = Form::Format::kCast;
  if (for_tensorrt) form.format = Form::Format::kTensorRt;
  if (for_runtime) {
    form.format = Form::Format::kMatMulNBits;
    form.accuracy_level =
        options.Has("accuracy_level") ? static_cast<int>(options.Int("accuracy_level")) : 4;
    form.has_byte_scales = options.Bool("byte_scales");
  }
  if (options.String("method") == "importance") form.method = Form::Method::kImportance;
  if (options.String("method") == "gptq") form.method = Form::Method::kGptq;
  return form;
}

absl::Status CheckOpset(const Model& model, std::span<const SharedWeight> weights,
                        const Form& form) {
  int64_t needed = 0;
  for (const SharedWeight& weight : weights) {
    for (const PlannedWeight& it : weight.holders) needed = std::max(needed, OpsetNeededFor(it));
  }
  if (model.opset() >= needed) return absl::OkStatus();
  return Error(Reason::kCannotConvert, "these weights need opset ", needed, ", and the model has ",
               model.opset(), ".\nUse the chain: convert_opset(version=", needed,
               "), quantize_weights(bits=", form.bits, ", block_size=", form.block_size,
               form.symmetric ? ", symmetric" : "",
               form.format == Form::Format::kMatMulNBits ? ", format=matmul_nbits" : "",
               form.format == Form::Format::kCast ? ", format=cast" : "",
               form.format == Form::Format::kTensorRt ? ", target=tensorrt" : "", ")");
}

void ReportWeights(std::span<const SharedWeight> weights, const Form& form, const Harms& harms,
                   PassContext& context) {
  for (const SharedWeight& weight : weights) {
    if (!weight.matrix) {
      for (const Weight& holder : weight.holders) {
        NoteSkipped("out_of_range", holder.tensor, context);
      }
      continue;
    }
    context.Count("quantized", weight.holders.size());
    if (weight.job().bits != form.bits) context.Note("kept_at_8_bits", std::ssize(weight.holders));
    context.Note("bytes_saved",
                 static_cast<int64_t>(weight.job().matrix->size() - weight.matrix->size()));
    const auto harm = harms.find(weight.holders.front().value);
    NoteLossOf(weight, harm != harms.end() ? std::optional(harm->second) : std::nullopt, context);
  }
}

void WarnOfWhatIsLeft(const Model& model, PassContext& context) {
  if (const int64_t skipped = context.counter("skipped_overridable"); skipped > 0) {
    context.WarnOfOverridable(skipped, "weight");
  } else if (context.counter("skipped_old_opset") > 0) {
    context.Warn(absl::StrCat(
        "left ", Plural(context.counter("skipped_old_opset"), "weight"),
        " alone that this opset cannot restore. Put convert_opset(version=21) first."));
  } else if (!model.functions().empty()) {
    context.Warn("weights that only functions read are left alone. Put inline_functions first.");
  } else if (context.counter("quantized") == 0 && context.counter("skipped_kept") == 0) {
    context.Warn("found no float weight of a layer to quantize.");
  }
}

// The nodes that stay float, and those that get 8 bits.
struct Exceptions {
  KeptNodes kept;
  KeptNodes wide;
};

absl::StatusOr<Exceptions> PrepareLayers(Model& model, const Form& form, PassContext& context) {
  const PassOptions& options = context.options();
  ABSL_ASSIGN_OR_RETURN(const KeptNodes named, NodesToKeep(model, options));
  const bool has_kernels = form.format == Form::Format::kMatMulNBits;
  ABSL_RETURN_IF_ERROR(ExposeLayers(
      model, named, has_kernels ? Exposure::kForKernels : Exposure::kForStorage, context));
  ABSL_ASSIGN_OR_RETURN(KeptNodes wide, NodesNamed(model, options, "wide_node"));
  ABSL_ASSIGN_OR_RETURN(KeptNodes kept, NodesToKeep(model, options));
  KeepDelicateLayers(model, kept);
  if (form.format == Form::Format::kTensorRt) {
    context.NoteForAnAccelerator();
    for (const Node& node : model.AllNodes("Gather")) {
      kept.emplace(&node, "TensorRT gathers no int8");
    }
  }
  context.Count("tables_untied", UntieKeptTables(model, kept));
  return Exceptions{std::move(kept), std::move(wide)};
}

SearchScope ScopeOf(const PassOptions& options) {
  return {options.Has("max_size") || HasLimit(options), options.Bool("scale_channels")};
}

bool RunsTheModel(const Form& form, const PassOptions& options) {
  return form.method != Form::Method::kNearest || ScopeOf(options).widens;
}

// All that can be refused is, before the first run. Then it reads the samples, if the options take
// any, and splits the weights that are to have ranges of 8 bits.
absl::StatusOr<std::optional<SplitSamples>> Survey(Model& model, const Form& form,
                                                   Exceptions& exceptions, PassContext& context) {
  const PassOptions& options = context.options();
  PassContext unreported = context.Aside();
  Quantizer quantizer(model, unreported);
  const Plan plan =
      PlanWeights(model, quantizer.weights(), form, exceptions.kept, exceptions.wide, unreported);
  const std::vector<SharedWeight> weights = StoredWeightsOf(quantizer.weights(), plan);
  ABSL_RETURN_IF_ERROR(CheckOpset(model, weights, form));
  const bool has_size = options.Has("max_size");
  if (has_size) ABSL_RETURN_IF_ERROR(CheckSizeIsInReach(quantizer, plan, options.Size("max_size")));
  std::optional<SplitSamples> samples;
  if (RunsTheModel(form, options)) {
    const bool is_guided = form.method != Form::Method::kNearest;
    const auto needs = [&](const Samples& it) {
      return NeedsOfThePlan(quantizer, plan, ScopeOf(options), it, unreported);
    };
    ABSL_ASSIGN_OR_RETURN(
        samples,
        ReadSamples(model, {.takes_ranges = is_guided, .fits_weights = is_guided, .needs = needs},
                    context));
    if (samples->calibration.are_made_up()) return NeedsRealInputs();
  }
  if (!options.Bool("mixed")) return samples;
  KeptNodes ranges = SplitOffWideRanges(
      model, weights, samples ? samples->token_counts : std::vector<uint64_t>(), context);
  // For a size, their measured harm decides.
  if (!has_size) exceptions.wide.merge(ranges);
  return samples;
}

absl::Status QuantizeWeights(Model& model, PassContext& context) {
  const PassOptions& options = context.options();
  ABSL_ASSIGN_OR_RETURN(const Form form, ReadForm(options));
  if (RunsTheModel(form, options)) ABSL_RETURN_IF_ERROR(InlineFunctions(model, context));
  ABSL_ASSIGN_OR_RETURN(Exceptions exceptions, PrepareLayers(model, form, context));
  ABSL_ASSIGN_OR_RETURN(const std::optional<SplitSamples> samples,
                        Survey(model, form, exceptions, context));

  Quantizer quantizer(model, context);
  Plan plan = PlanWeights(model, quantizer.weights(), form, std::move(exceptions.kept),
                          exceptions.wide, context);
  SearchScope scope = ScopeOf(options);
  scope.scales_channels &= samples && samples->unseen_text;
  if (samples) quantizer.UseSamples(*samples);
  if (form.method != Form::Method::kNearest) {
    ABSL_RETURN_IF_ERROR(RoundForTheSearch(quantizer, plan, scope));
  }
  if (scope.scales_channels) {
    ABSL_RETURN_IF_ERROR(ScaleChannelsIfThatHelps(quantizer, plan, *samples->unseen_text, context));
  }
  const bool has_size = options.Has("max_size");
  Harms harms;
  if (has_size) {
    // Parts and channel scales have added nodes.
    ABSL_RETURN_IF_ERROR(CheckSizeIsInReach(quantizer, plan, options.Size("max_size")));
    ABSL_ASSIGN_OR_RETURN(harms, WidenToSize(quantizer, plan, options.Size("max_size"),
                                             samples->calibration, context));
  }
  if (HasLimit(options)) {
    ABSL_RETURN_IF_ERROR(WidenToTheLimit(quantizer, plan, has_size, *samples, context));
  }
  ABSL_ASSIGN_OR_RETURN(QuantizedModel result, quantizer.Apply(plan));
  ReportWeights(result.weights, form, harms, context);
  if (context.counter("quantized") > 0) model = std::move(result.model);
  WarnOfWhatIsLeft(model, context);
  return absl::OkStatus();
}

}  // namespace

PassDescriptor QuantizeWeightsPass() {
  return {
      .name = "quantize_weights",
      .summary = "Store the weights of layers and embeddings in 8 or 4 bits.",
      .details =
          "It takes the weights of MatMul, of any rank and on either side, and those of Gemm, "
          "Conv, ConvTranspose, LSTM, GRU, RNN and Gather, behind a Cast too. An Einsum or one of "
          "ONNX Runtime's fused layers is first written as a plain one. The file "
          "shrinks, and a Conv gets no faster. A layer whose result goes into Log, Sin or Cos is "
          "left alone. "

          "The standard format is DequantizeLinear, which needs opset 13 with a scale for each "
          "channel, 19 for float16 weights, and 21 for blocks or 4 bits. ONNX Runtime turns that "
          "and a MatMul into a kernel that rounds the activations too, and is verified so. The "
          "format cast restores 8-bit weights with Cast, Sub and Mul, which runtimes work out once "
          "on loading: the model then has the speed, the memory and the arithmetic of float. An "
          "embedding table is "
          "gathered first and restored after. It has 8 bits, because Gather takes no fewer, and a "
          "scale for each row. "
          "matmul_nbits writes ONNX Runtime's MatMulNBits and GatherBlockQuantized; what those "
          "cannot take, such as a Conv's weight, gets 8 bits and a scale for each channel. "
          "A weight with several readers is stored once. One under 1 KiB, or that other operators "
          "read too, is left alone. A table that is kept stays float, and a head that shares it is "
          "quantized all the same. "
          "The methods that calibrate, and max_size, need samples unless the model is a language "
          "model, which writes its own text. Those methods write the same formats, and inline "
          "functions. They know "
          "the inputs of MatMul and Gemm; for other weights, and those that no sample reaches, "
          "they search the grids with all errors alike.",
      .options = WithLimitOptions(
          {{.key = "bits",
            .type = OptionType::kInt,
            .summary = "8 or 4.",
            .default_value = "8",
            .choices = {"8", "4"},
            .check = [](const PassOptions& it) { return ReadForm(it).status(); }},
           {"block_size", OptionType::kInt,
            "How many values share a scale; 0 means a whole channel. The default is 0 for "
            "8 bits in the standard format, and 32 otherwise."},
           {"symmetric", OptionType::kBool,
            "Put zero in the middle of each grid. It loses a little more.", "false"},
           {.key = "format",
            .type = OptionType::kString,
            .summary = "standard, cast or matmul_nbits.",
            .default_value = "standard",
            .choices = {"standard", "cast", "matmul_nbits"}},
           {.key = "target",
            .type = OptionType::kString,
            .summary = "any or tensorrt. For tensorrt, grids are symmetric, tables stay float, and "
                       "blocks have 128 values, or 64 where only that divides a weight. Any other "
                       "weight gets 8 bits. That form has not been run on a GPU.",
            .default_value = "any",
            .choices = {"any", "tensorrt"}},
           {.key = "accuracy_level",
            .type = OptionType::kInt,
            .summary = "For matmul_nbits: 4, the default, lets ONNX Runtime round activations to 8 "
                       "bits, block "
                       "by block, which is the fast way on a CPU. 0 and 1 keep them in float32, 2 "
                       "is float16 and 3 bfloat16.",
            .choices = {"0", "1", "2", "3", "4"}},
           {.key = "method",
            .type = OptionType::kString,
            .summary =
                "importance searches each block's grid, and weighs errors by how active their "
                "inputs are. gptq also lets each weight make up for the errors of others.",
            .default_value = "nearest",
            .choices = {"nearest", "importance", "gptq"},
            .runs_model = true},
           {"byte_scales", OptionType::kBool,
            "For matmul_nbits: store each scale of a float32 weight in one byte. ONNX Runtime "
            "restores them on loading, so only the file shrinks. It has only run on a CPU.",
            "false"},
           {"mixed", OptionType::kBool,
            "For matmul_nbits in 4 bits: spend what byte scales save on 8 bits for a transformer's "
            "keys and values, its frequent tokens and its outer feed-forward layers. With "
            "max_size, those ranges compete by their harm.",
            "false"},
           {"scale_channels", OptionType::kBool,
            "For matmul_nbits with a method that calibrates: try finer steps for the active input "
            "channels of a language model, and keep them if its KL divergence on its own text "
            "falls.",
            "false"},
           {.key = "max_size",
            .type = OptionType::kSize,
            .summary = "With bits=4: the most that the model's files may take. What is left of it "
                       "goes to 8 bits for the weights that do the most harm at 4.",
            .runs_model = true},
           {.key = "wide_node",
            .type = OptionType::kString,
            .summary = "Give the weight of this node 8 bits; * stands for any text.",
            .repeated = true},
           KeepOpOption(),
           KeepNodeOption()}),
      .reads_weights = true,
      .plans_the_job = true,
      .is_lossy = true,
      .run = QuantizeWeights,
  };
}

}  // namespace onnxmill
