// Stores weights as integers of 8 or 4 bits, rounded to nearest. The arithmetic stays float.
//
//   MatMul(x, w: float32)  ->  MatMul(x, DequantizeLinear(w_quantized: int8, w_scales))

#include <algorithm>
#include <bit>
#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "base/text.h"
#include "engine/analysis/steering.h"
#include "passes/precision/bytes_left.h"
#include "passes/precision/keep_options.h"
#include "passes/precision/quantized_forms.h"
#include "passes/versions/versions.h"

namespace onnxmill {
namespace {

struct Settings {
  int bits;
  uint64_t block_size;  // 0 means a scale for each channel.
  bool symmetric;
  bool for_runtime;
};

absl::StatusOr<Settings> ReadSettings(const PassOptions& options) {
  const int64_t bits = options.Int("bits");
  const bool for_runtime = options.String("format") == "matmul_nbits";
  const int64_t usual = for_runtime || bits == 4 ? 32 : 0;
  const int64_t block = options.Has("block_size") ? options.Int("block_size") : usual;
  if (for_runtime && (block < 16 || block > 256 || !std::has_single_bit<uint64_t>(block))) {
    return Error(Reason::kBadOption,
                 "with matmul_nbits, block_size is 16, 32, 64, 128 or 256, not ", block, ".");
  }
  if (block != 0 && (block < 4 || std::cmp_greater(block, kMaxQuantizedSide))) {
    return Error(Reason::kBadOption, "block_size is 0, or from 4 to ", kMaxQuantizedSide, ", not ",
                 block, ".");
  }
  return Settings{static_cast<int>(bits), static_cast<uint64_t>(block), options.Bool("symmetric"),
                  for_runtime};
}

// The rows and the columns of a weight that has readers.
std::pair<uint64_t, uint64_t> SidesOf(const Tensor& tensor, const WeightReaders& readers) {
  const size_t row_axes = readers.readers.front().row_axes;
  return {*ElementCount(tensor.dims().first(row_axes)),
          *ElementCount(tensor.dims().subspan(row_axes))};
}

QuantizedWeight Plan(Value& value, const Tensor& tensor, WeightReaders readers,
                     const Settings& settings) {
  const auto lookup = std::ranges::find(readers.readers, WeightUse::kTable, &WeightReader::use);
  const bool is_table = lookup != readers.readers.end();
  const auto [rows, columns] = SidesOf(tensor, readers);
  QuantizeJob job = {.matrix = tensor.payload(),
                     .type = tensor.type(),
                     .rows = rows,
                     .columns = columns,
                     .groups_along_rows =
                         is_table ? lookup->reads_rows
                                  : std::ranges::any_of(readers.readers, &WeightReader::reads_rows),
                     .group_size = settings.block_size,
                     .bits = settings.bits,
                     .symmetric = settings.symmetric,
                     .layout = CodeLayout::kPlain};
  if (settings.for_runtime && tensor.rank() == 2 &&
      FitsMatMulNBits(readers, job.groups_along_rows, job.line_length(), job.group_size)) {
    job.layout = CodeLayout::kLines;
    // GatherBlockQuantized packs zero points across rows, and MatMulNBits does not.
    job.symmetric |= is_table && job.bits == 4 && job.groups_in_line() % 2 != 0;
    return {&value, tensor, std::move(readers), job, false};
  }
  // ONNX's Gather takes no 4-bit table. What MatMulNBits cannot take should not ask for a new
  // opset.
  if (is_table || settings.for_runtime) job.bits = 8;
  const bool is_per_channel =
      job.group_size == 0 || job.group_size >= job.line_length() || settings.for_runtime;
  if (is_per_channel) job.group_size = job.line_length();
  return {&value, tensor, std::move(readers), job, is_per_channel};
}

// The reason to leave a weight alone, or nothing.
std::string_view Objection(const Value& value, const Tensor& tensor, const WeightReaders& readers,
                           const KeptNodes& kept, const ValueSet& steering) {
  if (value.is_overridable()) return "overridable";
  if (value.is_shadowed()) return "shadowed";
  if (steering.contains(&value)) return "steering";
  if (readers.has_other_readers) return "other_readers";
  // ONNX Runtime would fuse such a node into integer arithmetic that nobody calibrated.
  const auto reads_quantized = [](const WeightReader& reader) {
    const Node* before = reader.node->inputs()[reader.input == 0 ? 1 : 0]->producer();
    return reader.use != WeightUse::kTable && before != nullptr && before->is("DequantizeLinear");
  };
  if (std::ranges::any_of(readers.readers, reads_quantized)) return "quantized_input";
  if (std::ranges::any_of(readers.readers,
                          [&](const auto& it) { return kept.contains(it.node); })) {
    return "kept";
  }
  const auto [rows, columns] = SidesOf(tensor, readers);
  return std::max(rows, columns) > kMaxQuantizedSide ? "too_wide" : "";
}

// Why a tensor that no layer takes as its weight is left.
std::string_view RoleOf(const Value& value, const Tensor& tensor) {
  if (!tensor.is_big() || tensor.rank() < 2) return "small_or_vector";
  const bool is_fused = std::ranges::any_of(
      value.uses(), [](const Use& use) { return !IsDefaultDomain(use.node->domain()); });
  return is_fused ? "custom_operators" : "other_operators";
}

// For the usual weights, an opset that is too old is an error that names the way out. The others
// are not worth a failed job.
bool IsUsualWeight(const QuantizedWeight& weight) {
  return std::ranges::all_of(weight.readers.readers, [&](const WeightReader& it) {
    return it.use == WeightUse::kFilters || it.use == WeightUse::kTable ||
           (it.use == WeightUse::kMatrix && it.input == 1 && weight.original.rank() == 2);
  });
}

absl::StatusOr<std::vector<QuantizedWeight>> FindWeights(const Model& model,
                                                         const Settings& settings,
                                                         PassContext& context) {
  ABSL_ASSIGN_OR_RETURN(const KeptNodes kept, NodesToKeep(model, context.options()));
  const ValueSet steering = FindSteeringValues(model);
  std::vector<QuantizedWeight> weights;
  for (const Graph* graph : model.graph().WithSubgraphs()) {
    for (Value* value : graph->values()) {
      const std::optional<Tensor> tensor = value->stored();
      if (!tensor || (tensor->type() != DataType::kFloat && tensor->type() != DataType::kFloat16)) {
        continue;
      }
      WeightReaders readers = tensor->is_big() && tensor->rank() >= 2
                                  ? FindWeightReaders(*value, tensor->rank())
                                  : WeightReaders();
      if (readers.readers.empty()) {
        NoteBytesLeft(RoleOf(*value, *tensor), *tensor, context);
      } else if (const auto why = Objection(*value, *tensor, readers, kept, steering);
                 !why.empty()) {
        NoteSkipped(why, *tensor, context);
      } else if (QuantizedWeight weight = Plan(*value, *tensor, std::move(readers), settings);
                 IsUsualWeight(weight) || OpsetNeededFor(weight) <= model.opset()) {
        weights.push_back(std::move(weight));
      } else {
        NoteSkipped("old_opset", *tensor, context);
      }
    }
  }
  return weights;
}

absl::Status CheckOpset(const Model& model, const std::vector<QuantizedWeight>& weights,
                        const Settings& settings) {
  int64_t needed = 0;
  for (const QuantizedWeight& weight : weights) needed = std::max(needed, OpsetNeededFor(weight));
  if (model.opset() >= needed) return absl::OkStatus();
  return Error(Reason::kCannotConvert, "these weights need opset ", needed, ", and the model has ",
               model.opset(), ".\nUse the chain: convert_opset(version=", needed,
               "), quantize_weights(bits=", settings.bits, ", block_size=", settings.block_size,
               settings.symmetric ? ", symmetric" : "",
               settings.for_runtime ? ", format=matmul_nbits" : "", ")");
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
    context.Warn(
        "found no float weight of a layer to quantize. If they are "
        "stored behind Casts, put to_float32 first.");
  }
}

absl::Status QuantizeWeights(Model& model, PassContext& context) {
  ABSL_ASSIGN_OR_RETURN(const Settings settings, ReadSettings(context.options()));
  ABSL_ASSIGN_OR_RETURN(const std::vector<QuantizedWeight> weights,
                        FindWeights(model, settings, context));
  ABSL_RETURN_IF_ERROR(CheckOpset(model, weights, settings));

  // Weights that shared their bytes, and are read alike, go on sharing.
  std::map<std::tuple<const Payload*, DataType, uint64_t, bool, int, bool, CodeLayout>, size_t>
      known;
  std::vector<QuantizeJob> jobs;
  std::vector<size_t> job_of;
  for (const auto& [value, tensor, readers, job, is_per_channel] : weights) {
    const auto [entry, is_new] =
        known.try_emplace({job.matrix.get(), job.type, job.rows, job.groups_along_rows, job.bits,
                           job.symmetric, job.layout},
                          jobs.size());
    if (is_new) jobs.push_back(job);
    job_of.push_back(entry->second);
  }
  ABSL_ASSIGN_OR_RETURN(const auto matrices,
                        QuantizeMatrices(std::move(jobs), context.spill(), context.execution()));

  Analysis analysis(model, context.reader());
  for (size_t i = 0, stored = 0; i < weights.size(); ++i) {
    const QuantizedWeight& weight = weights[i];
    const std::optional<QuantizedMatrix>& matrix = matrices[job_of[i]];
    const bool is_first = job_of[i] == stored;
    stored += is_first ? 1 : 0;
    if (!matrix) {
      NoteSkipped("out_of_range", weight.original, context);
      continue;
    }
    const QuantizeJob& job = weight.job;
    RaiseIrVersion(
        model,
        job.bits == 4 && job.layout == CodeLayout::kPlain ? InfoOf(DataType::kInt4).ir_version : 4,
        context);
    StoreQuantized(weight, *matrix, analysis);
    context.Count("quantized");
    if (job.bits != settings.bits) context.Note("kept_at_8_bits");
    context.NoteRounding(job.bits == 4 ? Rounding::kInt4 : Rounding::kInt8);
    if (!is_first) continue;
    context.Note("bytes_saved",
                 static_cast<int64_t>(job.matrix->size() - matrix->codes->size() -
                                      matrix->scales->size() - matrix->zero_points->size()));
    const auto meter = std::make_shared<LossMeter>(weight.value->name(), job.rows * job.columns);
    meter->Add(matrix->loss, meter->elements());
    context.NoteLoss(meter);
  }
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
          "Conv, ConvTranspose, LSTM, GRU, RNN and Gather. Activations stay float: the file "
          "shrinks, and a Conv gets no faster. ONNX Runtime's "
          "optimizer, which --verify leaves off, may yet turn DequantizeLinear and MatMul into a "
          "kernel that rounds activations to 8 bits; its session option "
          "session.qdq_matmulnbits_accuracy_level=1 stops that, and so does format=matmul_nbits. "
          "The standard format is DequantizeLinear, which needs opset 13 with a scale for each "
          "channel, 19 for float16 weights, and 21 for blocks or 4 bits. An embedding table is "
          "gathered first and restored after, and has 8 bits, because Gather takes no fewer. "
          "matmul_nbits writes ONNX Runtime's MatMulNBits and GatherBlockQuantized, which only it "
          "runs; what those cannot take, such as a Conv's weight, gets 8 bits and a scale for each "
          "channel. A weight with several readers is stored once. One under 1 KiB, or that other "
          "operators read too, is left alone.",
      .options = {{.key = "bits",
                   .type = OptionType::kInt,
                   .summary = "8 or 4.",
                   .default_value = "8",
                   .choices = {"8", "4"}},
                  {"block_size", OptionType::kInt,
                   "How many values share a scale; 0 means a whole channel. The default is 0 for "
                   "8 bits in the standard format, and 32 otherwise."},
                  {"symmetric", OptionType::kBool,
                   "Store no zero points, as TensorRT needs. It loses a little more.", "false"},
                  {.key = "format",
                   .type = OptionType::kString,
                   .summary = "standard or matmul_nbits.",
                   .default_value = "standard",
                   .choices = {"standard", "matmul_nbits"}},
                  KeepOpOption(),
                  KeepNodeOption()},
      .reads_weights = true,
      .run = QuantizeWeights,
  };
}

}  // namespace onnxmill
