#include "passes/quantization/layer_search.h"

#include <algorithm>
#include <functional>

#include "passes/precision/precision.h"
#include "passes/quantization/ladder.h"
#include "passes/quantization/plan_size.h"

namespace onnxmill {
namespace {

// All of a model's bytes weigh as much as this share of its time.
constexpr double kWeightOfSize = 0.05;
// What a weight of 7 bits adds to a layer that has no statistics.
constexpr double kUsualWeightNoise = 2e-4;
constexpr double kLeastNoise = 1e-9;

using CalibratedLayers = absl::flat_hash_map<LayerId, std::vector<const IntegerLayer*>>;

// Null if all of its layers round their input.
const Form* StoredFormOf(const Weight& weight, const MenuEntry& entry) {
  const Form* stored = nullptr;
  for (const Layer& layer : weight.layers) {
    const Form* form = entry.plan.FormOf(layer);
    if (form != nullptr && form->input != Form::Input::kFloat) return nullptr;
    if (form != nullptr) stored = form;
  }
  return stored;
}

double BytesIn(const Weight& weight, const MenuEntry* entry) {
  if (entry == nullptr) {
    const Value* stored =
        weight.value->stored() ? weight.value : weight.value->producer()->inputs()[0];
    return static_cast<double>(stored->stored()->byte_size());
  }
  const Form* form = StoredFormOf(weight, *entry);
  return static_cast<double>(form != nullptr ? BytesOf(InForm(weight, *form).job)
                                             : *ElementCount(weight.tensor.dims()));
}

double NoiseOf(const Weight& weight, const MenuEntry& entry, CalibratedLayers& calibrated) {
  double noise = kLeastNoise;
  for (const Layer& layer : weight.layers) {
    const Form* form = entry.plan.FormOf(layer);
    if (form == nullptr) continue;
    const std::vector<const IntegerLayer*>& known = calibrated[layer.id()];
    const auto own = std::ranges::find_if(known, [&](const auto* it) { return it->Has(*form); });
    if (own != known.end()) {
      noise += (*own)->work > 0 ? (*own)->noise : kUsualWeightNoise;
      continue;
    }
    noise += (known.empty() ? kUsualWeightNoise : known.front()->weight_noise) *
             (form->bits == 4 ? 32 : 0.25);
  }
  return noise;
}

Offers OffersBy(const Quantizer& quantizer, const Menu& menu, double whole_cost,
                absl::FunctionRef<double(const Weight&, const MenuEntry*)> cost_of) {
  CalibratedLayers calibrated;
  for (const IntegerLayer& it : quantizer.calibration().layers) calibrated[it.id()].push_back(&it);
  Offers offers = {.fixed_cost = whole_cost};
  for (const Weight& weight : quantizer.weights()) {
    std::vector<Offer> own = {{nullptr, cost_of(weight, nullptr)}};
    for (const MenuEntry& entry : menu.entries) {
      const double cost = IsOffered(weight, entry) ? cost_of(weight, &entry) : HUGE_VAL;
      if (cost < own.front().cost) {
        own.emplace_back(&entry, cost, NoiseOf(weight, entry, calibrated));
      }
    }
    std::ranges::stable_sort(own, std::greater(),
                             [](const Offer& it) { return std::pair(it.cost, it.noise); });
    offers.fixed_cost -= own.front().cost;
    offers.by_weight.push_back(std::move(own));
  }
  offers.fixed_cost = std::max(offers.fixed_cost, 0.0);
  return offers;
}

// Each weight's harm is measured in its cheapest form. That of its other forms follows from their
// noise, times a factor for each form that one more trial gives.
class HarmEstimator {
 public:
  HarmEstimator(Quantizer& quantizer, const Menu& menu, const Offers& offers)
      : quantizer_(quantizer), menu_(menu), offers_(offers.by_weight) {
    for (size_t i = 0; i < offers_.size(); ++i) {
      std::vector<LadderOption>& options = options_.emplace_back();
      for (const Offer& offer : offers_[i]) options.emplace_back(offer.cost, 0);
      if (offers_[i].size() == 1) continue;
      open_.push_back(i);
      parts_.emplace_back(PlaceOf(quantizer.weights()[i]), offers_[i].back().noise);
    }
  }

  size_t trials() const { return HarmTrialsFor(parts_.size()) + menu_.entries.size(); }

  absl::StatusOr<std::vector<std::vector<LadderOption>>> Run(HarmGauge& gauge,
                                                             PassContext& context) && {
    const auto round = [&](std::span<const size_t> rounded) {
      Picks picks(offers_.size());
      for (const size_t i : rounded) picks[open_[i]] = offers_[open_[i]].back().entry;
      return ModelOf(picks);
    };
    ABSL_ASSIGN_OR_RETURN(const std::vector<double> harms,
                          MeasureHarm(gauge, parts_, round, context));
    // One that showed no harm may be one that these samples do not reach. So it counts as usual.
    std::vector<double> seen = harms;
    std::erase_if(seen, [](double it) { return !(it > 0); });
    std::ranges::sort(seen);
    const double usual = seen.empty() ? 1 : seen[seen.size() / 2];
    for (size_t part = 0; const size_t i : open_) {
      const double harm = harms[part] > 0 ? harms[part] : usual;
      for (size_t k = 1; k < offers_[i].size(); ++k) {
        options_[i][k].harm = harm * offers_[i][k].noise / parts_[part].size;
      }
      ++part;
    }
    for (const MenuEntry& entry : menu_.entries) ABSL_RETURN_IF_ERROR(Correct(entry, gauge));
    return std::move(options_);
  }

 private:
  absl::StatusOr<Model> ModelOf(const Picks& picks) {
    return quantizer_.Try(menu_.PlanOf(quantizer_.weights(), picks));
  }

  absl::Status Correct(const MenuEntry& entry, HarmGauge& gauge) {
    Picks picks(offers_.size());
    std::vector<double*> guesses;
    double guessed = 0;
    for (const size_t i : open_) {
      for (size_t k = 1; k + 1 < offers_[i].size(); ++k) {
        if (offers_[i][k].entry != &entry) continue;
        picks[i] = &entry;
        guessed += *guesses.emplace_back(&options_[i][k].harm);
      }
    }
    if (guesses.empty()) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(const double measured, gauge.Measure(ModelOf(picks)));
    for (double* guess : guesses) *guess *= measured > 0 ? measured / guessed : 1;
    return absl::OkStatus();
  }

  Quantizer& quantizer_;
  const Menu& menu_;
  const std::vector<std::vector<Offer>>& offers_;
  std::vector<size_t> open_;  // The weights that have a choice.
  std::vector<Part> parts_;   // One for each of those.
  std::vector<std::vector<LadderOption>> options_;
};

}  // namespace

Picks Offers::Cheapest() const {
  Picks picks;
  for (const std::vector<Offer>& own : by_weight) picks.push_back(own.back().entry);
  return picks;
}

Offers OffersBySize(const Quantizer& quantizer, const Menu& menu) {
  return OffersBy(quantizer, menu, static_cast<double>(quantizer.model().tensor_bytes()), BytesIn);
}

Offers OffersByTime(const Quantizer& quantizer, const Menu& menu, const TimeModel& times,
                    bool takes_all) {
  const double whole = times.TimeOf(Plan());
  const double for_a_byte =
      kWeightOfSize * whole / static_cast<double>(quantizer.model().tensor_bytes() + 1);
  const auto time_of = [&](const Weight& weight, const MenuEntry* entry) {
    double time = 0;
    for (const Layer& layer : weight.layers) {
      time += times.TimeOf(layer, entry != nullptr ? entry->plan.FormOf(layer) : nullptr);
    }
    return time;
  };
  const auto cost_of = [&](const Weight& weight, const MenuEntry* entry) {
    const double time = time_of(weight, entry);
    const double in_float = time_of(weight, nullptr);
    const double bytes = for_a_byte * BytesIn(weight, entry);
    if (entry == nullptr) return time + bytes;
    if (takes_all) return std::min(time, 0.9 * in_float) + bytes;
    // Only a table is rounded for its size alone, and only to 8 bits.
    const bool is_table = std::ranges::all_of(weight.layers, &Layer::is_table);
    return (is_table ? entry->name == "int8" : time < in_float) ? time + bytes : HUGE_VAL;
  };
  return OffersBy(quantizer, menu, (1 + kWeightOfSize) * whole, cost_of);
}

absl::StatusOr<std::vector<Picks>> RankOffers(Quantizer& quantizer, const Menu& menu,
                                              const Offers& offers, const Samples& samples,
                                              size_t runs, PassContext& context) {
  HarmEstimator estimator(quantizer, menu, offers);
  ABSL_ASSIGN_OR_RETURN(HarmGauge gauge,
                        HarmGauge::Of(quantizer.model().Clone(), samples, estimator.trials(), runs,
                                      {.optimized = true}, context));
  ABSL_ASSIGN_OR_RETURN(const auto options, std::move(estimator).Run(gauge, context));
  std::vector<Picks> ladder;
  for (const Rung& rung : LadderOf(options, offers.fixed_cost)) {
    Picks& picks = ladder.emplace_back();
    for (size_t i = 0; i < rung.size(); ++i) picks.push_back(offers.by_weight[i][rung[i]].entry);
  }
  return ladder;
}

}  // namespace onnxmill
