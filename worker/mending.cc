#include "worker/mending.h"

#include <string_view>

#include "protocol/chain_validation.h"

namespace onnxmill {
namespace {

// In the passes whose names begin with `prefix`.
bool TurnOn(std::string_view key, std::string_view prefix, Chain& chain) {
  bool has_changed = false;
  for (v1::Pass& pass : chain) {
    for (v1::Option& option : *pass.mutable_options()) {
      if (!pass.name().starts_with(prefix) || option.key() != key || option.value() == "true") {
        continue;
      }
      option.set_value("true");
      has_changed = true;
    }
  }
  return has_changed;
}

bool MendChain(const v1::Verification& found, const worker::v1::Job& job, Chain& chain) {
  if (found.verdict() != v1::VERDICT_DIFFERS) return false;
  if (!found.overflows().empty() && TurnOn("calibrate", "to_float16", chain)) return true;
  // The user's own limits are a gate, and a model that does not run has no part to blame.
  if (job.start().verify().tolerance().ByteSizeLong() > 0 || found.outputs().empty()) return false;
  // Made-up inputs would let a harmed int8 model through.
  return TurnOn("keep_harmful", job.samples().empty() ? "to_float16" : "", chain);
}

}  // namespace

bool Mend(const v1::Report& failed, const v1::Capabilities& capabilities, worker::v1::Job& job) {
  const auto spelled_out = [&](Chain* chain) -> Chain& {
    return *chain = ValidateChain(*chain, capabilities).value_or(*chain);
  };
  Chain& shared = spelled_out(job.mutable_start()->mutable_passes());
  bool has_changed = MendChain(failed.verification(), job, shared);
  for (int i = 0; i < failed.variants_size(); ++i) {
    const v1::Verification& found = failed.variants(i).verification();
    Chain& own = spelled_out(job.mutable_start()->mutable_variants(i)->mutable_passes());
    has_changed |= MendChain(found, job, own) || (!has_changed && MendChain(found, job, shared));
  }
  return has_changed;
}

}  // namespace onnxmill
