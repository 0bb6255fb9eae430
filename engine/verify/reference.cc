#include "engine/verify/reference.h"

#include <algorithm>
#include <utility>

namespace onnxmill {

absl::StatusOr<Reference> Reference::Of(const Runner& original, const Selection& samples,
                                        Spill& spill, Observer observer) {
  Reference reference;
  const auto keep = [&](size_t place, const NamedValue& output) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(NamedValue copy, SetAside(output, spill));
    reference.outputs_[{samples.indices[place], output.name}] = std::move(copy.parts);
    return absl::OkStatus();
  };
  ABSL_ASSIGN_OR_RETURN(
      const RunSummary summary,
      original.Run(samples, {.observer = std::move(observer), .on_output = keep}));
  reference.pieces_ = summary.pieces;
  return reference;
}

Selection Reference::InputsFor(const Pairing& pairing, const Selection& samples) const {
  const auto read = [&](size_t index) -> absl::StatusOr<Feeds> {
    ABSL_ASSIGN_OR_RETURN(const Feeds given, samples.read(index));
    absl::flat_hash_map<std::string_view, const NamedValue*> by_name;
    for (const NamedValue& feed : given) by_name[feed.name] = &feed;
    Feeds feeds;
    for (const auto& [name, source] : pairing.sources) {
      if (const NamedValue* feed = by_name[source]) {
        feeds.push_back({name, feed->parts});
      } else if (const auto made = outputs_.find({index, source}); made != outputs_.end()) {
        feeds.push_back({name, made->second});
      }
    }
    return feeds;
  };
  return {samples.indices, samples.largest, read};
}

absl::StatusOr<RunSummary> Reference::Compare(const Runner& runner, const Pairing& pairing,
                                              const Selection& samples, RunOptions options,
                                              Tallies& tallies) const {
  absl::flat_hash_map<std::string_view, std::vector<size_t>> places;
  for (size_t i = 0; i < pairing.outputs.size(); ++i) {
    if (!pairing.outputs[i].original.empty()) places[pairing.outputs[i].name].push_back(i);
  }
  options.on_output = [&](size_t place, const NamedValue& output) -> absl::Status {
    const size_t sample = samples.indices[place];
    for (const size_t i : places[output.name]) {
      ABSL_RETURN_IF_ERROR(
          tallies[i].Add(sample, outputs_.at({sample, pairing.outputs[i].original}), output.parts));
    }
    return absl::OkStatus();
  };
  return runner.Run(InputsFor(pairing, samples), options);
}

size_t RoundSize(const RunNeeds& needs) {
  constexpr uint64_t kScratchBytes = 2 * kGiB;
  return std::clamp<uint64_t>(kScratchBytes / (needs.scratch_bytes + 1), 1, 256);
}

}  // namespace onnxmill
