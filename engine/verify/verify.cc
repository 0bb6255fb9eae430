#include "engine/verify/verify.h"

#include <set>
#include <utility>

#include "engine/runtime/isolation.h"
#include "engine/verify/verifier.h"
#include "onnxmill/worker/v1/worker.pb.h"

namespace onnxmill {
namespace {

// Keeps the results that are final, and that of the candidate which is being run.
absl::Status VerifySome(Model original, std::span<const Candidate> candidates,
                        const std::set<uint32_t>& open, const TrialSettings& trials, Spill& spill,
                        bool optimize, Keep keep) {
  worker::v1::Verdicts concluded;
  std::vector<RecordedCandidate> recorded;
  for (const uint32_t index : open) {
    const auto record = [&, index](std::optional<v1::Verification> result, bool is_final) {
      worker::v1::Verdicts now = concluded;
      if (result) (*now.mutable_by_candidate())[index] = *std::move(result);
      if (is_final) concluded = now;
      return keep(now.SerializeAsString());
    };
    recorded.push_back({&candidates[index], record});
  }
  return VerifyTogether(std::move(original), recorded, trials, spill, optimize);
}

}  // namespace

absl::StatusOr<std::vector<v1::Verification>> Verify(Model original,
                                                     std::span<const Candidate> candidates,
                                                     const TrialSettings& trials, Spill& spill) {
  std::vector<v1::Verification> results(candidates.size());
  std::set<uint32_t> open;
  for (uint32_t i = 0; i < candidates.size(); ++i) open.insert(i);
  for (bool optimize = true; !open.empty();) {
    ABSL_ASSIGN_OR_RETURN(const std::string kept, RunIsolated([&](Keep keep) {
                            // Each process moves from its own copy.
                            return VerifySome(std::move(original), candidates, open, trials, spill,
                                              optimize, keep);
                          }));
    worker::v1::Verdicts verdicts;
    const bool has_verdicts = verdicts.ParseFromString(kept) && !verdicts.by_candidate().empty();
    // Nothing is kept while the optimizer has the original. If that crashes, all starts over
    // without it.
    if (!has_verdicts && !std::exchange(optimize, false)) {
      return Error(Reason::kWorkerCrashed,
                   "verification crashed.\nThis is a bug in onnxmill: please report it.");
    }
    for (auto& [index, verification] : *verdicts.mutable_by_candidate()) {
      if (open.erase(index) > 0) results[index] = std::move(verification);
    }
  }
  return results;
}

}  // namespace onnxmill
