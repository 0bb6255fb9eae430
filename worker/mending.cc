#include "worker/overflow.h"

#include <algorithm>

#include "protocol/chain_validation.h"

namespace onnxmill {
namespace {

bool HasOverflowed(const v1::Report& result) {
  return result.verification().verdict() == v1::VERDICT_DIFFERS &&
         !result.verification().overflows().empty();
}

bool CalibrateFloat16(const v1::Capabilities& capabilities, Chain& chain) {
  chain = ValidateChain(chain, capabilities).value_or(chain);
  bool has_changed = false;
  for (v1::Pass& pass : chain) {
    if (pass.name() != "to_float16") continue;
    for (v1::Option& option : *pass.mutable_options()) {
      if (option.key() != "calibrate" || option.value() == "true") continue;
      option.set_value("true");
      has_changed = true;
    }
  }
  return has_changed;
}

}  // namespace

bool CalibrateWhatOverflowed(const v1::Report& failed, const v1::Capabilities& capabilities,
                             v1::Start& start) {
  bool has_changed = false;
  for (int i = 0; i < failed.variants_size(); ++i) {
    if (!HasOverflowed(failed.variants(i))) continue;
    has_changed |= CalibrateFloat16(capabilities, *start.mutable_variants(i)->mutable_passes());
  }
  if (HasOverflowed(failed) || std::ranges::any_of(failed.variants(), HasOverflowed)) {
    has_changed |= CalibrateFloat16(capabilities, *start.mutable_passes());
  }
  return has_changed;
}

}  // namespace onnxmill
