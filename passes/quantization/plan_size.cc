#include "passes/quantization/plan_size.h"

#include <algorithm>
#include <string>

#include "engine/io/layout.h"
#include "files/onnx_fields.h"

namespace onnxmill {
namespace {

// Of the right sizes, and with no content.
QuantizedMatrix BlankMatrix(const QuantizeJob& job) {
  const auto blank = [](uint64_t size) {
    // Laying a model out reads its small tensors.
    if (size < kBigTensorBytes) return MemoryPayload(std::string(size, '\0'));
    return MissingPayload(size, absl::InternalError("read a weight that is not rounded yet"));
  };
  const auto packed = [&](uint64_t length) {
    return job.layout == CodeLayout::kLines ? job.lines() * (((length * job.bits) + 7) / 8)
                                            : ((job.lines() * length * job.bits) + 7) / 8;
  };
  const uint64_t groups = job.groups_in_line();
  return {
      blank(packed(job.layout == CodeLayout::kLines ? groups * job.group_size : job.line_length())),
      blank(RawSize(job.has_byte_scales ? DataType::kUint8 : job.type, job.lines() * groups)),
      blank(job.symmetric ? 0 : packed(groups)),
      blank(job.has_byte_scales ? RawSize(job.type, job.lines()) : 0)};
}

}  // namespace

uint64_t BytesOf(const QuantizeJob& job) { return BlankMatrix(job).size(); }

absl::StatusOr<uint64_t> SizeOf(const Model& model) {
  uint64_t most = 0;
  for (const Storage storage : {Storage::kOneFileIfItFits, Storage::kExternal}) {
    ABSL_ASSIGN_OR_RETURN(const Layout layout,
                          LayOut(model, {.storage = storage, .data_name = std::string(255, 'x')}));
    uint64_t size = 0;
    for (const FileLayout& file : layout.files) size += file.size;
    most = std::max(most, size);
  }
  return most;
}

absl::StatusOr<Model> BlankModel(Quantizer& quantizer, const Plan& plan) {
  std::vector<SharedWeight> weights = StoredWeightsOf(quantizer.weights(), plan);
  for (SharedWeight& weight : weights) {
    weight.matrix = BlankMatrix(weight.job());
    if (!weight.scales_channels()) continue;
    weight.matrix->input_factors =
        MemoryPayload(std::string(RawSize(weight.job().type, weight.job().line_length()), '\0'));
  }
  return quantizer.Try(plan, std::move(weights));
}

absl::StatusOr<uint64_t> SizeWith(Quantizer& quantizer, const Plan& plan) {
  ABSL_ASSIGN_OR_RETURN(const Model copy, BlankModel(quantizer, plan));
  return SizeOf(copy);
}

}  // namespace onnxmill
