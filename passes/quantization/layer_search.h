// Ranks the forms of a menu by what each does to the outputs that decide, against what it saves.

#pragma once

#include <vector>

#include "passes/quantization/layer_menu.h"
#include "passes/quantization/time_model.h"

namespace onnxmill {

// A form for one weight.
struct Offer {
  const MenuEntry* entry;  // Null for float.
  double cost;
  // The power that it adds to its layers' results, as far as their statistics tell.
  double noise = 0;
};

struct Offers {
  // For each weight: float, then the forms that cost less, the cheapest last.
  std::vector<std::vector<Offer>> by_weight;
  double fixed_cost = 0;

  Picks Cheapest() const;
};

// The cost is bytes.
Offers OffersBySize(const Quantizer& quantizer, const Menu& menu);
// The cost is time, and a little of it bytes. With `takes_all`, a form that saves no time counts as
// saving a little.
Offers OffersByTime(const Quantizer& quantizer, const Menu& menu, const TimeModel& times,
                    bool takes_all = false);

// From the cheapest picks to all in float, as LadderOf orders them. Harm is measured on a few of
// `samples`, with about `runs` runs of one in all.
absl::StatusOr<std::vector<Picks>> RankOffers(Quantizer& quantizer, const Menu& menu,
                                              const Offers& offers, const Samples& samples,
                                              size_t runs, PassContext& context);

}  // namespace onnxmill
