#include "engine/verify/margin.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>

#include "base/text.h"

namespace onnxmill {
namespace {

constexpr double kRisk = 0.05;
// On fewer, a mean is too far from normal to bound.
constexpr double kLeastForAMean = 30;
// Samples that prove a share only if they have fewer misses than this would reject most candidates
// that meet it.
constexpr double kLeastMisses = 3;
constexpr uint32_t kMostNeeded = 1'000'000;

// Student's t, to 0.1% from 30 samples on.
double Quantile(double samples) {
  constexpr double kNormal = 1.645;
  return kNormal + ((std::pow(kNormal, 3) + kNormal) / (4 * (samples - 1)));
}

// A figure that grows with the harm, and the way from it to the one that users limit.
struct Shortfall {
  const RatioTally& tally;
  double estimate;
  bool is_share;
  std::string_view limit_name;
  std::string_view subject;
  double (*shown)(double loss) = [](double it) { return it; };

  // If there were that many samples, with a loss of `ratio`. A new one may fail in all its
  // positions at once, so a share is never surer than if each had only one.
  std::optional<double> Bound(double ratio, double samples) const {
    const auto seen = static_cast<double>(tally.samples());
    const double least = is_share ? GreatestRate(std::round(ratio * samples), samples) : 0;
    if (is_share && tally.whole() == seen) return least;
    if (samples < kLeastForAMean || seen < 2) return std::nullopt;
    return std::max(
        least, ratio + (Quantile(samples) * tally.standard_error() * std::sqrt(seen / samples)));
  }

  bool CanProve(double allowed, double samples) const {
    return Bound(0, samples) && (!is_share || GreatestRate(kLeastMisses, samples) <= allowed);
  }

  std::string Text(double loss) const {
    return is_share ? absl::StrFormat("%.4g%%", std::round(1000 * shown(loss)) / 10)
                    : absl::StrFormat("%.2g", shown(loss));
  }
};

std::optional<uint32_t> SamplesNeeded(const Shortfall& loss, double allowed) {
  const auto samples = static_cast<double>(loss.tally.samples());
  for (auto more = static_cast<uint32_t>(samples) + 1; more < kMostNeeded;
       more += (more / 20) + 1) {
    const double count = more;
    if (loss.CanProve(allowed, count) && loss.Bound(loss.estimate, count) <= allowed) {
      return more;
    }
  }
  return std::nullopt;
}

Margin MarginOf(const Shortfall& loss, std::optional<double> allowed) {
  const auto samples = static_cast<double>(loss.tally.samples());
  const std::optional<double> bound = loss.Bound(loss.tally.ratio(), samples);
  Margin margin;
  v1::Assurance& it = margin.assurance;
  it.set_limit_name(loss.limit_name);
  it.set_estimate(loss.shown(loss.estimate));
  it.set_samples(loss.tally.samples());
  if (bound) it.set_bound(loss.shown(*bound));
  std::string text = absl::StrFormat(
      "%s is about %s, and %s prove %s", loss.subject, loss.Text(loss.estimate),
      Plural(it.samples(), "held-out sample"),
      bound ? absl::StrCat(loss.shown(1) < loss.shown(0) ? "at least " : "at most ",
                           loss.Text(loss.is_share ? std::ceil(1000 * *bound) / 1000 : *bound))
            : "no bound");
  if (allowed) {
    it.set_limit(loss.shown(*allowed));
    it.set_is_proven(bound && *bound <= *allowed);
    // No estimate is ever 0.
    margin.is_enough = it.is_proven() || *allowed == 0 ||
                       (!loss.CanProve(*allowed, samples) && loss.estimate <= *allowed);
    if (const auto needed = it.is_proven() ? std::nullopt : SamplesNeeded(loss, *allowed)) {
      it.set_samples_needed(*needed);
      absl::StrAppendFormat(&text, ". About %d would prove %s", *needed, loss.Text(*allowed));
    }
  }
  it.set_text(text + ".");
  return margin;
}

// For a limit that each sample has to meet.
Margin WorstCase(std::string_view limit_name, double limit, double worst, uint64_t samples) {
  Margin margin;
  margin.assurance.set_limit_name(limit_name);
  margin.assurance.set_limit(limit);
  margin.assurance.set_estimate(worst);
  margin.assurance.set_samples(samples);
  margin.assurance.set_text(absl::StrFormat(
      "%s=%g holds on %s, so up to %.2g%% of new ones may miss it.", limit_name, limit,
      Plural(samples, "held-out sample"), 100 * GreatestRate(0, static_cast<double>(samples))));
  return margin;
}

}  // namespace

double GreatestRate(double misses, double trials) {
  if (misses >= trials) return 1;
  const auto chance = [&](double rate) {
    double term = std::exp(std::lgamma(trials + 1) - std::lgamma(misses + 1) -
                           std::lgamma(trials - misses + 1) + (misses * std::log(rate)) +
                           ((trials - misses) * std::log1p(-rate)));
    double sum = 0;
    for (auto k = static_cast<int64_t>(misses); k >= 0 && term > 1e-9 * sum; --k) {
      sum += term;
      term *= static_cast<double>(k) * (1 - rate) / ((trials - static_cast<double>(k) + 1) * rate);
    }
    return sum;
  };
  double low = misses / trials;
  double high = 1;
  for (int step = 0; step < 40; ++step) {
    const double middle = (low + high) / 2;
    (chance(middle) > kRisk ? low : high) = middle;
  }
  return high;
}

std::vector<Margin> MarginsOf(const OutputTally& tally, const v1::Tolerance& limits,
                              uint64_t samples) {
  std::vector<Margin> margins;
  const auto add = [&](bool is_limited, double allowed, const Shortfall& loss) {
    if (is_limited && loss.tally.samples() > 0) margins.push_back(MarginOf(loss, allowed));
  };
  const auto rest = [](double it) { return 1 - it; };
  const ClassTally& scores = tally.scores();
  const bool ranks = scores.positions() > 0;
  const Shortfall misses = {
      ranks ? scores.misses() : tally.mismatches(),
      ranks ? scores.likely_misses() / scores.misses().whole() : tally.mismatches().ratio(),
      true,
      "min_agreement",
      "the agreement with the original's top class",
      rest};
  add(limits.has_min_agreement(), 1 - limits.min_agreement(), misses);
  add(limits.has_min_confident_agreement(), 1 - limits.min_confident_agreement(),
      {scores.confident_misses(), scores.confident_misses().ratio(), true,
       "min_confident_agreement", "the agreement where the original is confident", rest});
  add(limits.has_max_mismatch(), limits.max_mismatch(),
      {tally.mismatches(), tally.mismatches().ratio(), true, "max_mismatch",
       "the share of labels that differ"});
  add(limits.has_max_kl(), limits.max_kl(),
      {scores.divergence(), scores.divergence().ratio(), false, "max_kl", "the KL divergence"});
  add(limits.has_max_rms_error(), std::pow(limits.max_rms_error(), 2),
      {tally.squared_error(), tally.squared_error().ratio(), false, "max_rms_error",
       "the RMS error", [](double it) { return std::sqrt(it); }});
  const v1::OutputComparison figures = tally.Figures();
  if (limits.has_min_cosine() && figures.has_cosine()) {
    margins.push_back(WorstCase("min_cosine", limits.min_cosine(), figures.cosine(), samples));
  }
  if (limits.has_max_error() && figures.has_cosine()) {
    margins.push_back(WorstCase("max_error", limits.max_error(), figures.max_rel_error(), samples));
  }
  if (margins.empty() && misses.tally.samples() > 0) margins.push_back(MarginOf(misses, {}));
  return margins;
}

}  // namespace onnxmill
