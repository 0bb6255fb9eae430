#include "engine/verify/emulation.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/onnx/call_onnx_api.h"
#include "engine/rewrite/inlining.h"
#include "engine/rewrite/probes.h"
#include "engine/rewrite/retype.h"
#include "engine/tensor/float_cast.h"
#include "engine/tensor/kernels.h"

namespace onnxmill {
namespace {

// Halfway from 65504 to the next power of two.
constexpr float kRoundsToInfinity = 65520;

void RoundAsADeviceWould(std::span<float> values, HalfValue& record) {
  if (record.type == DataType::kFloat16 && LargestBelow(values, INFINITY) >= kRoundsToInfinity) {
    for (float& value : values) {
      if (!std::isfinite(value) || std::abs(value) < kRoundsToInfinity) continue;
      record.peak = std::max(record.peak, std::abs(value));
      record.went_past_masks |= value > 0 || value < -3.5F * kMaxFloat16;
      value = std::copysign(INFINITY, value);
    }
  }
  FloatFormat::Of(record.type)->Round(values);
}

}  // namespace

absl::StatusOr<std::optional<Emulation>> Emulate(const Model& model, const TrialSettings& settings,
                                                 Spill& spill) {
  ABSL_ASSIGN_OR_RETURN(Model copy, CopyOf(model));
  const Execution execution;
  EditContext unreported(execution, spill);
  copy.RemoveTraining();
  ABSL_RETURN_IF_ERROR(InlineCalls(copy, unreported));
  Analysis analysis = Analysis::OfModel(copy, unreported.reader());

  const auto records = std::make_shared<std::vector<HalfValue>>();
  Rounding rounding = Rounding::kFloat16;
  for (const DataType half : {DataType::kFloat16, DataType::kBfloat16}) {
    const std::vector<Value*> values = Activations(copy, analysis, half);
    if (values.empty()) continue;
    if (half == DataType::kBfloat16) rounding = Rounding::kBfloat16;
    const size_t first_id = records->size();
    for (const Value* value : values) records->push_back({value->producer()->Describe(), half});
    AddProbes(values, analysis, first_id);

    TypeChange change = {.from = half, .to = DataType::kFloat};
    for (const Value* input : copy.graph().inputs()) change.kept_interface.insert(input);
    Retype(copy, analysis, std::move(change), unreported);
  }
  ABSL_RETURN_IF_ERROR(unreported.reader().status());
  if (records->empty()) return std::nullopt;

  const auto probe = [records](size_t id, std::span<float> values) {
    RoundAsADeviceWould(values, records->at(id));
  };
  ABSL_ASSIGN_OR_RETURN(Runner runner, Runner::Load(std::move(copy), settings, probe));
  return Emulation{std::move(runner), records, rounding};
}

}  // namespace onnxmill
