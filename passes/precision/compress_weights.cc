// Halves the size of float32 weights. The arithmetic stays float32.
//
//   w: float32  ->  w__fp16_storage: float16,  w = Cast(w__fp16_storage)

#include <cmath>

#include "absl/strings/str_join.h"
#include "base/size.h"
#include "engine/analysis/steering.h"
#include "engine/tensor/float_scan.h"
#include "engine/tensor/kernels.h"
#include "passes/pass.h"
#include "passes/precision/delicate_constants.h"
#include "passes/precision/float16_storage.h"

namespace onnxmill {
namespace {

// Each of these returns the reason to leave a tensor alone, or nothing.

std::string_view ObjectionToRole(const Value& value, const ValueSet& steering) {
  if (value.is_overridable()) return "overridable";
  if (value.is_shadowed()) return "shadowed";
  if (steering.contains(&value)) return "steering";
  return {};
}

std::string_view ObjectionToRange(float max_magnitude) {
  if (!std::isfinite(max_magnitude)) return "non_finite";
  if (max_magnitude > kMaxFloat16) return "out_of_range";
  // An epsilon: as float16 it would keep a few bits at best, and often become zero.
  if (max_magnitude > 0 && max_magnitude < kMinNormalFloat16) return "tiny";
  return {};
}

std::vector<StorageCandidate> BigFloatConstants(const Model& model) {
  std::vector<StorageCandidate> found;
  for (const Node& node : model.AllNodes("Constant")) {
    Value* value = node.optional_output(0);
    const std::optional<Tensor> tensor = value != nullptr ? value->constant() : std::nullopt;
    if (tensor && tensor->type() == DataType::kFloat && tensor->is_big()) {
      found.push_back({value, *tensor});
    }
  }
  return found;
}

uint64_t TotalBytes(const std::vector<StorageCandidate>& candidates) {
  uint64_t total = 0;
  for (const StorageCandidate& candidate : candidates) total += candidate.tensor.byte_size();
  return total;
}

std::vector<StorageCandidate> FindWeights(const Model& model, PassContext& context) {
  std::vector<StorageCandidate> weights = FloatInitializers(model);
  const std::vector<StorageCandidate> constants = BigFloatConstants(model);
  if (context.options().Bool("constants")) {
    weights.insert(weights.end(), constants.begin(), constants.end());
    return weights;
  }
  for (const StorageCandidate& constant : constants) {
    NoteBytesLeft("in_constants", constant.tensor, context);
  }
  if (TotalBytes(constants) > TotalBytes(weights)) {
    context.Warn(absl::StrCat("most of this model's weights (", FormatSize(TotalBytes(constants)),
                              ") are in Constant nodes, which were left alone. Use "
                              "compress_weights(constants=true) to compress them too."));
  }
  return weights;
}

void StoreAsFloat16(Model& model, std::span<const StorageCandidate> weights, PassContext& context) {
  Float16Storage storage(model, context);
  for (const StorageCandidate& weight : weights) {
    context.NoteRounding(Rounding::kFloat16Weights);
    Node& cast = storage.Store(weight, "__fp16_storage");
    cast.header().set_name(model.FreshNodeName(cast.inputs()[0]->name() + "_restore"));
  }
}

absl::Status KeepForTheLimit(const Model& model, std::vector<StorageCandidate>& weights,
                             PassContext& context) {
  ABSL_ASSIGN_OR_RETURN(const SplitSamples samples, ReadSamples(model, {}, context));
  std::vector<Part> parts;
  parts.reserve(weights.size());
  for (const auto& [value, tensor] : weights) {
    parts.emplace_back(absl::StrJoin(tensor.dims(), " "),
                       static_cast<double>(tensor.byte_size() + 1));
  }
  const auto round = [&](std::span<const size_t> rounded) -> absl::StatusOr<Model> {
    CloneMap clone;
    Model copy = model.Clone(&clone);
    std::vector<StorageCandidate> chosen;
    for (const size_t i : rounded) chosen.emplace_back(clone[weights[i].value], weights[i].tensor);
    PassContext unreported = context.Aside();
    StoreAsFloat16(copy, chosen, unreported);
    return copy;
  };
  ABSL_ASSIGN_OR_RETURN(
      const std::vector<size_t> kept,
      PartsToKeep(model, samples, parts, "weight", Rounding::kFloat16Weights, round, context));
  for (const size_t i : kept) {
    NoteBytesLeft("for_the_limit", weights[i].tensor, context);
    weights[i].value = nullptr;
  }
  std::erase_if(weights, [](const StorageCandidate& it) { return it.value == nullptr; });
  return absl::OkStatus();
}

absl::Status CompressWeights(Model& model, PassContext& context) {
  const ValueSet steering = FindSteeringValues(model);
  ABSL_ASSIGN_OR_RETURN(const std::vector<DelicateConstant> found,
                        FindDelicateConstants(model, DataType::kFloat16));
  ValueSet delicate;
  for (const DelicateConstant& it : found) delicate.insert(it.value);
  const uint64_t min_bytes = context.options().Size("min_bytes");
  std::vector<StorageCandidate> weights = FindWeights(model, context);
  std::erase_if(weights, [&](const StorageCandidate& weight) {
    const std::string_view objection = weight.tensor.byte_size() < min_bytes
                                           ? "below_min_bytes"
                                           : ObjectionToRole(*weight.value, steering);
    if (!objection.empty()) NoteSkipped(objection, weight.tensor, context);
    return !objection.empty() || !CanCastIn(weight.value->graph(), context);
  });

  ABSL_ASSIGN_OR_RETURN(const std::vector<float> magnitudes,
                        MaxMagnitudes(PayloadsOf(weights), context.execution()));
  std::vector<StorageCandidate> in_range;
  for (size_t i = 0; i < weights.size(); ++i) {
    std::string_view objection = ObjectionToRange(magnitudes[i]);
    if (objection.empty() && delicate.contains(weights[i].value)) objection = "delicate";
    if (objection.empty()) {
      in_range.push_back(weights[i]);
    } else {
      NoteSkipped(objection, weights[i].tensor, context);
    }
  }
  if (HasLimit(context.options())) ABSL_RETURN_IF_ERROR(KeepForTheLimit(model, in_range, context));
  StoreAsFloat16(model, in_range, context);
  context.WarnOfOverridable(context.counter("skipped_overridable"), "weight");
  return absl::OkStatus();
}

}  // namespace

PassDescriptor CompressWeightsPass() {
  return {
      .name = "compress_weights",
      .summary =
          "Store float32 weights as float16, which halves the file; the arithmetic stays "
          "float32.",
      .details =
          "Each initializer w becomes w__fp16_storage and a Cast back to w, rounded to "
          "nearest even. Left alone, and counted by reason, are tensors that are non-finite, "
          "beyond 65504, wholly below float16's normal range without being zero (tiny), "
          "overridable by an input, or that decide a shape, an index, a key or a quantization grid "
          "(steering). So is a constant whose rounding could matter (delicate): a divisor or an "
          "epsilon with a tiny element, a scaler's mean that is 20 times its spread, a threshold, "
          "an exponent, and the frequencies of an angle.",
      .options = WithLimitOptions(
          {{"min_bytes", OptionType::kSize, "Leave smaller tensors alone.", "0"},
           {"constants", OptionType::kBool,
            "Also compress Constant nodes of 1 KiB or more, where some exporters put "
            "weights.",
            "false"}}),
      .reads_weights = true,
      .run = CompressWeights,
  };
}

}  // namespace onnxmill
