#include "passes/precision/split_samples.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "base/text.h"
#include "engine/verify/reals.h"
#include "passes/precision/accuracy_limit.h"

namespace onnxmill {
namespace {

constexpr size_t kLeastSamplesForALimit = 4;

absl::StatusOr<bool> IsFinite(const Tensor& tensor) {
  constexpr uint64_t kAtOnce = 16'384;
  const uint64_t count = IsReal(tensor) ? *ElementCount(tensor.dims()) : 0;
  std::vector<double> values;
  for (uint64_t first = 0; first < count; first += kAtOnce) {
    values.resize(std::min(kAtOnce, count - first));
    ABSL_RETURN_IF_ERROR(ReadReals(tensor, first, values));
    if (!std::ranges::all_of(values, [](double it) { return std::isfinite(it); })) return false;
  }
  return true;
}

absl::Status CheckValues(const Samples& samples, const std::vector<ModelInput>& inputs,
                         bool takes_ranges) {
  bool has_values = inputs.empty();
  for (size_t i = 0; i < samples.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(const Feeds feeds, samples.Read(i));
    for (const auto& [name, parts] : feeds) {
      has_values |= ElementCount(parts.front().dims()) > 0;
      if (!takes_ranges) continue;
      ABSL_ASSIGN_OR_RETURN(const bool is_finite, IsFinite(parts.front()));
      if (is_finite || std::ranges::find(inputs, name, &ModelInput::name)->role == v1::ROLE_MASK) {
        continue;
      }
      return Error(Reason::kBadSample, "the sample ", Quote(samples.name(i)),
                   " has a NaN or an infinity in ", Quote(name),
                   ", so no range follows from it.\nLeave it out.");
    }
  }
  if (has_values) return absl::OkStatus();
  return Error(Reason::kBadSample,
               "every sample is empty.\nGive inputs as the model will meet them.");
}

}  // namespace

absl::StatusOr<SplitSamples> ReadSamples(const Model& model, bool takes_ranges,
                                         PassContext& context) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<ModelInput> inputs, InputsOf(model));
  ABSL_ASSIGN_OR_RETURN(const Samples samples,
                        Samples::OfFiles(inputs, context.UseTrials(), context.spill()));
  ABSL_RETURN_IF_ERROR(CheckValues(samples, inputs, takes_ranges));
  for (const std::string& warning : samples.warnings()) context.Warn(warning);
  SplitSamples split = {samples};
  if (HasLimit(context.options())) {
    if (samples.size() < kLeastSamplesForALimit) {
      return Error(Reason::kBadSample,
                   "a limit is judged on the half of the samples that is not calibrated on, so it "
                   "takes at least ",
                   kLeastSamplesForALimit, ", not ", samples.size(),
                   ".\nGive more, or save the rows of a batch as files of their own.");
    }
    split = {samples.Some(0, 2), samples.Some(1, 2)};
    context.Note("held_out_samples", std::ssize(*split.held_out));
  }
  context.Note("calibration_samples", std::ssize(split.calibration));
  return split;
}

absl::Status OnSamples(const absl::Status& status) {
  return HasReason(status, Reason::kCannotConvert)
             ? WithContext(status, "the model does not run on the samples")
             : status;
}

}  // namespace onnxmill
