#include "engine/verify/reference.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "engine/verify/stacking.h"

namespace onnxmill {

namespace {

absl::Status AddLists(size_t sample, std::map<size_t, std::optional<ListPair>> by_output,
                      Tallies& tallies) {
  std::erase_if(by_output, [](const auto& it) { return !it.second; });
  std::vector<ListPair> lists;
  lists.reserve(by_output.size());
  for (auto& [output, list] : by_output) lists.push_back(*std::move(list));
  ABSL_RETURN_IF_ERROR(MatchLists(lists));
  for (size_t i = 0; const auto& entry : by_output) {
    ABSL_RETURN_IF_ERROR(tallies[entry.first].Add(sample, lists[i++]));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Reference> Reference::Of(const Runner& original, const Selection& samples,
                                        Spill& spill, RunOptions options) {
  Reference reference;
  ABSL_RETURN_IF_ERROR(reference.Fill(original, samples, spill, std::move(options)));
  return reference;
}

absl::Status Reference::Fill(const Runner& original, const Selection& samples, Spill& spill,
                             RunOptions options) {
  options.on_output = [&](size_t place, const NamedValue& output) -> absl::Status {
    Parts& parts = outputs_[{samples.indices[place], output.name}] = {};
    for (const Tensor& part : output.parts) {
      ABSL_ASSIGN_OR_RETURN(PayloadPtr copy, spill.Lend(*part.payload()));
      parts.emplace_back(part.header(), std::move(copy));
    }
    return absl::OkStatus();
  };
  ABSL_ASSIGN_OR_RETURN(const RunSummary summary, original.Run(samples, options));
  pieces_ = summary.pieces;
  return absl::OkStatus();
}

absl::StatusOr<Feeds> Reference::FeedsFor(const Pairing& pairing, const Selection& samples,
                                          size_t index) const {
  ABSL_ASSIGN_OR_RETURN(const std::vector<size_t> batch, BatchFrom(index, samples, pairing));
  // By name in the original.
  absl::flat_hash_map<std::string, std::vector<std::vector<Tensor>>> rows;
  for (const size_t sample : batch) {
    ABSL_ASSIGN_OR_RETURN(Feeds given, samples.read(sample));
    for (NamedValue& feed : given) rows[feed.name].push_back(std::move(feed.parts));
  }
  Feeds feeds;
  for (const auto& [name, source] : pairing.sources) {
    if (!rows.contains(source) && outputs_.contains({index, source})) {
      rows[source] = OutputsOf(batch, source);
    }
    if (!rows.contains(source)) continue;
    ABSL_ASSIGN_OR_RETURN(std::vector<Tensor> parts, Stacked(rows[source], source, pairing));
    if (const auto form = pairing.changes.images.find(source);
        form != pairing.changes.images.end()) {
      ABSL_ASSIGN_OR_RETURN(parts.front(), form->second.Pixels(parts.front()));
    }
    feeds.push_back({name, std::move(parts)});
  }
  return feeds;
}

std::vector<std::vector<Tensor>> Reference::OutputsOf(std::span<const size_t> batch,
                                                      const std::string& name) const {
  std::vector<std::vector<Tensor>> rows;
  for (const size_t sample : batch) rows.push_back(OutputOf(sample, name));
  return rows;
}

std::vector<Tensor> Reference::OutputOf(size_t sample, const std::string& name) const {
  std::vector<Tensor> parts;
  const auto found = outputs_.find({sample, name});
  if (found == outputs_.end()) return parts;
  for (const auto& [header, payload] : found->second) parts.emplace_back(header, payload);
  return parts;
}

Selection Reference::InputsFor(const Pairing& pairing, const Selection& samples) const {
  return {samples.indices, samples.largest,
          [&](size_t index) { return FeedsFor(pairing, samples, index); }};
}

absl::StatusOr<RunSummary> Reference::Compare(const Runner& runner, const Pairing& pairing,
                                              const Selection& samples, RunOptions options,
                                              Tallies& tallies) const {
  absl::flat_hash_map<std::string_view, std::vector<size_t>> places;
  for (size_t i = 0; i < pairing.outputs.size(); ++i) {
    if (!pairing.outputs[i].original.empty()) places[pairing.outputs[i].name].push_back(i);
  }
  // Choosing a batch reads its samples, which must not happen again for each output.
  std::vector<std::vector<size_t>> batches(samples.indices.size());
  // A sample's lists wait for each other, by the index of their output.
  std::map<size_t, std::map<size_t, std::optional<ListPair>>> waiting;
  const auto lists =
      std::ranges::count_if(std::views::iota(size_t{0}, tallies.size()), [&](size_t i) {
        return tallies[i].Has(v1::ROLE_LIST) && !pairing.outputs[i].original.empty();
      });
  if (lists > 0) options.gathered = nullptr;  // It lacks `waiting`.
  options.on_output = [&](size_t place, const NamedValue& output) -> absl::Status {
    const size_t sample = samples.indices[place];
    std::vector<size_t>& batch = batches[place];
    if (batch.empty()) {
      ABSL_ASSIGN_OR_RETURN(batch, BatchFrom(sample, samples, pairing));
    }
    for (const size_t i : places[output.name]) {
      const std::string& name = pairing.outputs[i].original;
      ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> expected,
                            Stacked(OutputsOf(batch, name), name, pairing));
      const bool is_a_list = tallies[i].Has(v1::ROLE_LIST);
      if (is_a_list) waiting[place][i] = std::nullopt;
      if (is_a_list && expected.size() == 1 && output.parts.size() == 1) {
        const Tensor& lent = output.parts.front();
        ABSL_ASSIGN_OR_RETURN(std::string bytes, lent.payload()->ReadAll());
        waiting[place][i] = {expected.front(),
                             Tensor(lent.header(), MemoryPayload(std::move(bytes))),
                             pairing.outputs[i].is_a_ranking};
        continue;
      }
      ABSL_RETURN_IF_ERROR(tallies[i].Add(sample, expected, output.parts,
                                          OutputOf(sample, pairing.outputs[i].scored_by)));
    }
    if (lists == 0 || std::ssize(waiting[place]) < lists) return absl::OkStatus();
    return AddLists(sample, std::move(waiting.extract(place).mapped()), tallies);
  };
  return runner.Run(InputsFor(pairing, samples), options);
}

uint64_t Reference::values() const {
  uint64_t count = 0;
  for (const auto& [key, parts] : outputs_) {
    for (const auto& [header, payload] : parts) count += ElementCount(header.dims()).value_or(0);
  }
  return count;
}

}  // namespace onnxmill
