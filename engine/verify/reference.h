// The original's outputs for some samples, for other runs to be compared with.

#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "engine/runtime/runner.h"
#include "engine/verify/comparison.h"
#include "engine/verify/pairing.h"

namespace onnxmill {

class Reference {
 public:
  // Runs the original, and keeps its outputs in scratch space.
  static absl::StatusOr<Reference> Of(const Runner& original, const Selection& samples,
                                      Spill& spill, Observer observer = {});

  size_t pieces() const { return pieces_; }

  // Some of its samples, as the second model of `pairing` takes them. The arguments have to outlive
  // the result.
  Selection InputsFor(const Pairing& pairing, const Selection& samples) const;

  // Runs the second model of `pairing` on some of its samples.
  absl::StatusOr<RunSummary> Compare(const Runner& runner, const Pairing& pairing,
                                     const Selection& samples, RunOptions options,
                                     Tallies& tallies) const;

 private:
  absl::StatusOr<Feeds> FeedsFor(const Pairing& pairing, const Selection& samples,
                                 size_t index) const;
  std::vector<std::vector<Tensor>> OutputsOf(std::span<const size_t> batch,
                                             const std::string& name) const;

  // By sample and name.
  absl::flat_hash_map<std::pair<size_t, std::string>, std::vector<Tensor>> outputs_;
  size_t pieces_ = 0;
};

// How many samples to take through the models at a time, so that scratch space stays bounded too.
size_t RoundSize(const RunNeeds& needs);

}  // namespace onnxmill
