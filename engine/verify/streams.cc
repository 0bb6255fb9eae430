#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "engine/samples/samples.h"
#include "engine/verify/stepper.h"
#include "engine/verify/stepping.h"

namespace onnxmill {
namespace {

// Each step loads the model anew, so a longer stream is cut, and its parts run side by side.
constexpr size_t kMostStreamSteps = 128;
constexpr size_t kMostStreams = 64;

std::vector<std::vector<size_t>> StreamsIn(const Samples& samples) {
  std::vector<std::vector<size_t>> wholes(1);  // The first has the samples that are in no stack.
  for (size_t i = 0; i < samples.size(); ++i) {
    if (samples.continues_a_stack(i)) {
      wholes.back().push_back(i);
    } else if (i + 1 < samples.size() && samples.continues_a_stack(i + 1)) {
      wholes.push_back({i});
    } else {
      wholes.front().push_back(i);
    }
  }
  // "frame2" comes before "frame10".
  std::ranges::stable_sort(wholes.front(), [&](size_t a, size_t b) {
    return strverscmp(samples.name(a).c_str(), samples.name(b).c_str()) < 0;
  });
  std::vector<std::vector<size_t>> streams;
  for (const std::vector<size_t>& whole : wholes) {
    for (size_t place = 0; const size_t sample : whole) {
      if (place++ % kMostStreamSteps == 0) streams.emplace_back();
      streams.back().push_back(sample);
    }
  }
  return streams;
}

// Sets the states that each sample of `streams` meets, but the first of each.
absl::Status RunStreams(std::span<const std::vector<size_t>> streams, const Stepper& stepper,
                        const Samples& samples, std::vector<Feeds>& states) {
  for (size_t step = 1;; ++step) {
    std::vector<Feeds> all;
    std::vector<size_t> next;
    for (const std::vector<size_t>& stream : streams) {
      if (step >= stream.size()) continue;
      ABSL_ASSIGN_OR_RETURN(all.emplace_back(), samples.Read(stream[step - 1]));
      for (const NamedValue& state : states[stream[step - 1]]) SetFeed(state, all.back());
      next.push_back(stream[step]);
    }
    if (all.empty()) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(const std::vector<Feeds> outputs, stepper.Run(all));
    for (size_t i = 0; i < next.size(); ++i) stepper.Carry(outputs[i], stepper, states[next[i]]);
  }
}

}  // namespace

absl::StatusOr<std::optional<Recording>> RecordStreams(const Model& model,
                                                       const TrialSettings& trials, Spill& spill) {
  const absl::StatusOr<std::vector<ModelInput>> inputs = InputsOf(model);
  if (!inputs.ok() || std::ranges::none_of(*inputs, &ModelInput::is_fed_back)) return std::nullopt;
  // A pass may yet give the model the inputs that the samples are for.
  absl::StatusOr<Samples> read = Samples::OfFiles(*inputs, trials, spill, Batches::kAreRows);
  if (!read.ok() || std::ranges::none_of(*inputs, [&](const ModelInput& it) {
        return it.is_fed_back && read->filled().contains(it.name);
      })) {
    return std::nullopt;
  }
  const auto samples = std::make_shared<const Samples>(*std::move(read));
  const Stepper stepper(model, *inputs, trials, spill);
  const std::vector<std::vector<size_t>> streams = StreamsIn(*samples);
  std::vector<Feeds> states(samples->size());
  trials.meter->Expect(samples->size());
  for (size_t first = 0; first < streams.size(); first += kMostStreams) {
    const auto some =
        std::span(streams).subspan(first, std::min(kMostStreams, streams.size() - first));
    ABSL_RETURN_IF_ERROR(RunStreams(some, stepper, *samples, states));
  }
  Recording recording;
  for (size_t i = 0; i < samples->size(); ++i) {
    const auto with_states = [samples, i, own = std::move(states[i])]() -> absl::StatusOr<Feeds> {
      ABSL_ASSIGN_OR_RETURN(Feeds feeds, samples->Read(i));
      for (const NamedValue& state : own) SetFeed(state, feeds);
      return feeds;
    };
    recording.steps.push_back({samples->name(i), with_states});
  }
  return recording;
}

}  // namespace onnxmill
