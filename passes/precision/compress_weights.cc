// Halves the size of float32 weights. The arithmetic stays float32.
//
//   w: float32  ->  w__fp16_storage: float16,  w = Cast(w__fp16_storage)

#include <cmath>

#include "base/size.h"
#include "engine/analysis/steering.h"
#include "engine/tensor/float_scan.h"
#include "engine/tensor/kernels.h"
#include "passes/pass.h"
#include "passes/precision/bytes_left.h"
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

absl::Status CompressWeights(Model& model, PassContext& context) {
  const ValueSet steering = FindSteeringValues(model);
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
  Float16Storage storage(model, context);
  for (size_t i = 0; i < weights.size(); ++i) {
    if (const std::string_view objection = ObjectionToRange(magnitudes[i]); !objection.empty()) {
      NoteSkipped(objection, weights[i].tensor, context);
      continue;
    }
    context.NoteRounding(Rounding::kFloat16Weights);
    Node& cast = storage.Store(weights[i], "__fp16_storage");
    cast.header().set_name(model.FreshNodeName(cast.inputs()[0]->name() + "_restore"));
  }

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
          "(steering).",
      .options = {{"min_bytes", OptionType::kSize, "Leave smaller tensors alone.", "0"},
                  {"constants", OptionType::kBool,
                   "Also compress Constant nodes of 1 KiB or more, where some exporters put "
                   "weights.",
                   "false"}},
      .reads_weights = true,
      .run = CompressWeights,
  };
}

}  // namespace onnxmill
