#include "passes/quantization/weight_plan.h"

#include <algorithm>
#include <map>
#include <memory>
#include <tuple>

#include "engine/analysis/steering.h"
#include "passes/precision/precision.h"
#include "passes/versions/versions.h"

namespace onnxmill {
namespace {

// The rows and the columns of a weight that has readers.
std::pair<uint64_t, uint64_t> SidesOf(const Tensor& tensor, const WeightReaders& readers) {
  const size_t row_axes = readers.readers.front().row_axes;
  return {*ElementCount(tensor.dims().first(row_axes)),
          *ElementCount(tensor.dims().subspan(row_axes))};
}

QuantizedWeight Plan(Value& value, const Tensor& tensor, WeightReaders readers,
                     const WeightSettings& settings) {
  const auto lookup = std::ranges::find(readers.readers, WeightUse::kTable, &WeightReader::use);
  const bool is_table = lookup != readers.readers.end();
  const auto [rows, columns] = SidesOf(tensor, readers);
  QuantizeJob job = {
      .matrix = tensor.payload(),
      .type = tensor.type(),
      .rows = rows,
      .columns = columns,
      .groups_along_rows = is_table
                               ? lookup->reads_rows
                               : std::ranges::any_of(readers.readers, &WeightReader::reads_rows),
      .group_size = settings.block_size,
      .bits = std::ranges::any_of(readers.readers,
                                  [&](const auto& it) { return settings.wide.contains(it.node); })
                  ? 8
                  : settings.bits,
      .symmetric = settings.symmetric,
      .layout = CodeLayout::kPlain};
  if (settings.for_runtime && tensor.rank() == 2 &&
      FitsMatMulNBits(readers, job.groups_along_rows, job.line_length(), job.group_size)) {
    job.layout = CodeLayout::kLines;
    // GatherBlockQuantized packs zero points across rows, and MatMulNBits does not.
    job.symmetric |= is_table && job.bits == 4 && job.groups_in_line() % 2 != 0;
    return {&value, tensor, std::move(readers), job, false, settings.accuracy_level};
  }
  // ONNX's Gather takes no 4-bit table. What MatMulNBits cannot take should not ask for a new
  // opset.
  if (is_table || settings.for_runtime) job.bits = 8;
  // Only a scale for each row of a table suits CUDA and OpenVINO too.
  const bool is_per_channel = is_table || job.group_size == 0 ||
                              job.group_size >= job.line_length() || settings.for_runtime;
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

}  // namespace

std::vector<QuantizedWeight> FindWeights(const Model& model, const WeightSettings& settings,
                                         const KeptNodes& kept, EditContext& context) {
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

absl::StatusOr<std::vector<std::optional<QuantizedMatrix>>> RoundToNearest(
    std::span<const QuantizedWeight> weights, EditContext& context) {
  std::vector<QuantizeJob> jobs;
  std::ranges::transform(weights, std::back_inserter(jobs), &QuantizedWeight::job);
  return QuantizeMatrices(std::move(jobs), context.spill(), context.execution());
}

absl::Status StoreWeights(Model& model, const std::vector<QuantizedWeight>& weights,
                          const WeightSettings& settings, Quantizer quantize,
                          EditContext& context) {
  // Weights that shared their bytes, and are read alike, go on sharing.
  std::map<std::tuple<const Payload*, DataType, uint64_t, bool, int, bool, CodeLayout>, size_t>
      known;
  std::vector<QuantizedWeight> distinct;
  std::vector<size_t> job_of;
  for (const QuantizedWeight& weight : weights) {
    const QuantizeJob& job = weight.job;
    const auto [entry, is_new] =
        known.try_emplace({job.matrix.get(), job.type, job.rows, job.groups_along_rows, job.bits,
                           job.symmetric, job.layout},
                          distinct.size());
    if (is_new) {
      distinct.push_back(weight);
    } else {
      std::ranges::copy(weight.readers.readers,
                        std::back_inserter(distinct[entry->second].readers.readers));
    }
    job_of.push_back(entry->second);
  }
  ABSL_ASSIGN_OR_RETURN(const auto matrices, quantize(distinct));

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
  return absl::OkStatus();
}

absl::Status QuantizeTables(Model& model, const KeptNodes& kept, EditContext& context) {
  const WeightSettings settings = {.bits = 8};
  std::vector<QuantizedWeight> tables = FindWeights(model, settings, kept, context);
  std::erase_if(tables, [](const QuantizedWeight& it) {
    return std::ranges::any_of(it.readers.readers, [](const WeightReader& reader) {
      return reader.use != WeightUse::kTable;
    });
  });
  return StoreWeights(
      model, tables, settings, [&](auto weights) { return RoundToNearest(weights, context); },
      context);
}

}  // namespace onnxmill
