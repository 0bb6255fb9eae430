#include "passes/quantization/size_budget.h"

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "base/size.h"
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
      blank(RawSize(job.type, job.lines() * groups)), blank(job.symmetric ? 0 : packed(groups))};
}

uint64_t BytesAsPlanned(const SharedWeight& weight) {
  const QuantizedMatrix matrix = BlankMatrix(weight.job());
  return matrix.codes->size() + matrix.scales->size() + matrix.zero_points->size();
}

// A pass does not know how its result is stored, so this is the larger of the two ways.
absl::StatusOr<uint64_t> SizeWith(const Model& model, std::vector<SharedWeight> weights,
                                  const WeightSettings& settings, Spill& spill) {
  for (SharedWeight& weight : weights) weight.matrix = BlankMatrix(weight.job());
  ABSL_ASSIGN_OR_RETURN(const Model copy, CopyWith(model, weights, settings, spill));
  uint64_t most = 0;
  for (const Storage storage : {Storage::kOneFileIfItFits, Storage::kExternal}) {
    ABSL_ASSIGN_OR_RETURN(const Layout layout,
                          LayOut(copy, {.storage = storage, .data_name = std::string(255, 'x')}));
    uint64_t size = 0;
    for (const FileLayout& file : layout.files) size += file.size;
    most = std::max(most, size);
  }
  return most;
}

}  // namespace

absl::Status CheckSizeIsInReach(const Model& model, std::span<const SharedWeight> weights,
                                const WeightSettings& settings, uint64_t max_size, Spill& spill) {
  ABSL_ASSIGN_OR_RETURN(const uint64_t least,
                        SizeWith(model, {weights.begin(), weights.end()}, settings, spill));
  if (least <= max_size) return absl::OkStatus();
  return Error(Reason::kCannotConvert, "the model cannot get below ", FormatSize(least),
               " with these options.\nUse max_size=", (least + kKiB - 1) / kKiB,
               "KiB, a larger block_size, or to_float16 first.");
}

absl::Status WidenToSize(const Model& model, std::span<SharedWeight> weights,
                         const WeightSettings& settings, uint64_t max_size, Spill& spill) {
  const auto cost = [&](size_t i) {
    return BytesAsPlanned(Widened(weights[i], settings)) - BytesAsPlanned(weights[i]);
  };
  std::vector<std::pair<double, size_t>> ranked;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (const std::optional<double> harm = weights[i].harm; harm && *harm > 0) {
      ranked.emplace_back(*harm / static_cast<double>(cost(i)), i);
    }
  }
  std::ranges::stable_sort(ranked, std::greater(), &std::pair<double, size_t>::first);

  const std::vector<SharedWeight> narrow(weights.begin(), weights.end());
  ABSL_ASSIGN_OR_RETURN(const uint64_t least, SizeWith(model, narrow, settings, spill));
  // Padding and twins make a file grow by more than the codes do, so this may take a second try.
  for (uint64_t allowance = max_size - std::min(least, max_size);;) {
    uint64_t spent = 0;
    for (const auto& [gain, i] : ranked) {
      if (const uint64_t more = cost(i); spent + more <= allowance) {
        spent += more;
        weights[i] = Widened(weights[i], settings);
      }
    }
    ABSL_ASSIGN_OR_RETURN(const uint64_t size,
                          SizeWith(model, {weights.begin(), weights.end()}, settings, spill));
    if (size <= max_size || spent == 0) return absl::OkStatus();
    allowance = spent - std::min(size - max_size, (spent + 1) / 2);
    std::ranges::copy(narrow, weights.begin());
  }
}

}  // namespace onnxmill
