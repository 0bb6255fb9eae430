#include "protocol/verification.h"

#include <cmath>

#include "base/text.h"
#include "protocol/variants.h"

namespace onnxmill {

absl::Status ValidateTolerance(const v1::Tolerance& given) {
  const auto is_size = [](double number) { return std::isfinite(number) && number >= 0; };
  const auto is_share = [&](double number) { return is_size(number) && number <= 1; };
  if (is_size(given.max_error()) && is_size(given.abs_error()) && is_size(given.max_kl()) &&
      is_size(given.max_rms_error()) && std::abs(given.min_cosine()) <= 1 &&
      is_share(given.max_mismatch()) && is_share(given.min_agreement()) &&
      is_share(given.min_confident_agreement())) {
    return absl::OkStatus();
  }
  return Error(Reason::kBadUsage,
               "a tolerance is out of range.\nErrors and `max_kl` are 0 or more, `min_cosine` is "
               "from -1 to 1, and `max_mismatch` and agreements are from 0 to 1.");
}

v1::Tolerance ToleranceForADrop(double drop) {
  v1::Tolerance tolerance;
  if (drop > kDropOfTheDefaults) {
    tolerance.set_max_rms_error(0.9);
    tolerance.set_max_mismatch(0.5);
  }
  return tolerance;
}

absl::Status CheckVerdict(const v1::Verification& verification, const v1::Verify& verify) {
  if (verification.verdict() == v1::VERDICT_PASSED) return absl::OkStatus();
  if (verification.verdict() == v1::VERDICT_DIFFERS) {
    return Error(Reason::kOutputsDiffer, verification.reason());
  }
  if (verify.allow_unverified()) return absl::OkStatus();
  return Error(Reason::kNotVerified, "not verified: ", Shorten(verification.reason(), 900),
               "\nTo go on all the same, give `allow_unverified`.");
}

absl::Status CheckVerdicts(const v1::Report& report, const v1::Verify& verify) {
  absl::Status verdict =
      report.models().empty() ? CheckVerdict(report.verification(), verify) : absl::OkStatus();
  for (const auto* parts : {&report.models(), &report.pairs()}) {
    for (const v1::Report& part : *parts) {
      const absl::Status own = CheckVerdict(part.verification(), verify);
      if (!own.ok()) verdict.Update(WithContext(own, Quote(part.model())));
    }
  }
  for (const v1::Report& variant : report.variants()) {
    verdict.Update(OfVariant(CheckVerdict(variant.verification(), verify), variant.variant()));
  }
  return verdict;
}

}  // namespace onnxmill
