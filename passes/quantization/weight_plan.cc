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

std::vector<SharedWeight> Share(std::vector<QuantizedWeight> weights) {
  std::map<std::tuple<const Payload*, DataType, uint64_t, bool, int, bool, CodeLayout>, size_t>
      known;
  std::vector<SharedWeight> shared;
  for (QuantizedWeight& weight : weights) {
    const QuantizeJob& job = weight.job;
    const auto [entry, is_new] =
        known.try_emplace({job.matrix.get(), job.type, job.rows, job.groups_along_rows, job.bits,
                           job.symmetric, job.layout},
                          shared.size());
    (is_new ? shared.emplace_back() : shared[entry->second]).holders.push_back(std::move(weight));
  }
  return shared;
}

}  // namespace

int64_t UntieKeptTables(Model& model, const KeptNodes& kept) {
  int64_t untied = 0;
  const auto is_kept = [&](const WeightReader& it) { return kept.contains(it.node); };
  for (Node* node : model.graph().NodesInOrder()) {
    if (!node->is("Gather") || !kept.contains(node)) continue;
    // Back through the Transposes and Identities that only this lookup needs.
    Node* first = node;
    Value* table = first->optional_input(0);
    while (table != nullptr && !table->stored() && table->uses().size() == 1 &&
           table->producer() != nullptr &&
           (table->producer()->is("Transpose") || table->producer()->is("Identity"))) {
      first = table->producer();
      table = first->optional_input(0);
    }
    const std::optional<Tensor> tensor = table != nullptr ? table->constant() : std::nullopt;
    if (!tensor || !tensor->is_big() || tensor->rank() != 2) continue;
    const WeightReaders readers = FindWeightReaders(*table, 2);
    const auto stays_float = [&](const WeightReader& it) {
      return is_kept(it) && it.use != WeightUse::kTable;
    };
    if (readers.has_other_readers || std::ranges::all_of(readers.readers, is_kept) ||
        std::ranges::any_of(readers.readers, stays_float)) {
      continue;
    }
    first->set_input(0,
                     &table->graph().AddConstant(absl::StrCat(table->name(), "_table"), *tensor));
    ++untied;
  }
  return untied;
}

std::vector<SharedWeight> FindWeights(const Model& model, const WeightSettings& settings,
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
  return Share(std::move(weights));
}

SharedWeight Widened(SharedWeight weight, const WeightSettings& settings) {
  for (QuantizedWeight& holder : weight.holders) {
    holder.job.bits = 8;
    holder.job.symmetric = settings.symmetric;
  }
  weight.matrix.reset();
  return weight;
}

absl::Status RoundToNearest(std::span<SharedWeight> weights, EditContext& context) {
  std::vector<QuantizeJob> jobs;
  for (const SharedWeight& weight : weights) {
    if (!weight.matrix) jobs.push_back(weight.job());
  }
  ABSL_ASSIGN_OR_RETURN(auto matrices,
                        QuantizeMatrices(std::move(jobs), context.spill(), context.execution()));
  for (auto next = matrices.begin(); SharedWeight& weight : weights) {
    if (!weight.matrix) weight.matrix = std::move(*next++);
  }
  return absl::OkStatus();
}

void StoreWeights(Model& model, std::span<const SharedWeight> weights,
                  const WeightSettings& settings, EditContext& context) {
  Analysis analysis(model, context.reader());
  for (const SharedWeight& weight : weights) {
    if (!weight.matrix) {
      for (const auto& holder : weight.holders) {
        NoteSkipped("out_of_range", holder.original, context);
      }
      continue;
    }
    const QuantizeJob& job = weight.job();
    const QuantizedMatrix& matrix = *weight.matrix;
    RaiseIrVersion(
        model,
        job.bits == 4 && job.layout == CodeLayout::kPlain ? InfoOf(DataType::kInt4).ir_version : 4,
        context);
    for (const QuantizedWeight& holder : weight.holders) StoreQuantized(holder, matrix, analysis);
    context.Count("quantized", weight.holders.size());
    if (job.bits != settings.bits) context.Note("kept_at_8_bits", std::ssize(weight.holders));
    context.NoteRounding(job.bits == 4 ? Rounding::kInt4 : Rounding::kInt8);
    context.Note("bytes_saved",
                 static_cast<int64_t>(job.matrix->size() - matrix.codes->size() -
                                      matrix.scales->size() - matrix.zero_points->size()));
    const auto meter = std::make_shared<LossMeter>(
        weight.holders.front().value->name(), job.rows * job.columns, Width{job.bits, weight.harm});
    meter->Add(matrix.loss, meter->elements());
    context.NoteLoss(meter);
  }
}

absl::StatusOr<Model> CopyWith(const Model& model, std::span<const SharedWeight> weights,
                               const WeightSettings& settings, Spill& spill) {
  CloneMap clone;
  Model copy = model.Clone(&clone);
  std::vector<SharedWeight> theirs(weights.begin(), weights.end());
  for (SharedWeight& weight : theirs) {
    for (QuantizedWeight& holder : weight.holders) holder = InClone(std::move(holder), clone);
  }
  const Execution execution;
  EditContext unreported(execution, spill);
  StoreWeights(copy, theirs, settings, unreported);
  ABSL_RETURN_IF_ERROR(unreported.reader().status());
  return copy;
}

absl::Status QuantizeTables(Model& model, const KeptNodes& kept, EditContext& context) {
  const WeightSettings settings = {.bits = 8};
  std::vector<SharedWeight> tables = FindWeights(model, settings, kept, context);
  for (SharedWeight& table : tables) {
    std::erase_if(table.holders, [](const QuantizedWeight& it) {
      return std::ranges::any_of(it.readers.readers, [](const WeightReader& reader) {
        return reader.use != WeightUse::kTable;
      });
    });
  }
  std::erase_if(tables, [](const SharedWeight& it) { return it.holders.empty(); });
  ABSL_RETURN_IF_ERROR(RoundToNearest(tables, context));
  StoreWeights(model, tables, settings, context);
  return absl::OkStatus();
}

}  // namespace onnxmill
