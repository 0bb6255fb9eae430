// The original's outputs for some samples, for other runs to be compared with.

#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "engine/runtime/runner.h"
#include "engine/verify/comparison.h"
#include "engine/verify/pairing.h"

namespace onnxmill {

class Reference {
 public:
  // Runs the original, and keeps its outputs in scratch space.
  static absl::StatusOr<Reference> Of(const Runner& original, const Selection& samples,
                                      Spill& spill, RunOptions options = {});
  // The same in place, so that it can be what the run has gathered.
  absl::Status Fill(const Runner& original, const Selection& samples, Spill& spill,
                    RunOptions options);

  size_t pieces() const { return pieces_; }
  // How many values its outputs have in all.
  uint64_t values() const;

  // Some of its samples, as the second model of `pairing` takes them. The arguments have to outlive
  // the result.
  Selection InputsFor(const Pairing& pairing, const Selection& samples) const;

  // Runs the second model of `pairing` on some of its samples.
  absl::StatusOr<RunSummary> Compare(const Runner& runner, const Pairing& pairing,
                                     const Selection& samples, RunOptions options,
                                     Tallies& tallies) const;

  // Empty if there is no such output.
  std::vector<Tensor> OutputOf(size_t sample, const std::string& name) const;

  void serialize(auto& archive) { archive(outputs_, pieces_); }

 private:
  absl::StatusOr<Feeds> FeedsFor(const Pairing& pairing, const Selection& samples,
                                 size_t index) const;
  std::vector<std::vector<Tensor>> OutputsOf(std::span<const size_t> batch,
                                             const std::string& name) const;

  // The header and the content of each tensor, by sample and name.
  using Parts = std::vector<std::pair<onnx::TensorProto, PayloadPtr>>;
  std::map<std::pair<size_t, std::string>, Parts> outputs_;
  size_t pieces_ = 0;
};

}  // namespace onnxmill
