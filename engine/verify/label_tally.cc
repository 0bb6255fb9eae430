#include "engine/verify/label_tally.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "engine/verify/task_figures.h"

namespace onnxmill {

void LabelTally::Add(int64_t label, double mass, double loss) {
  constexpr size_t kMostLabels = 4'096;
  const bool is_listed = labels_.size() < kMostLabels || labels_.contains(label);
  for (Sums* sums : {&all_, is_listed ? &labels_[label] : nullptr}) {
    if (sums != nullptr) *sums = {sums->positions + 1, sums->mass + mass, sums->loss + loss};
  }
}

void LabelTally::Write(v1::OutputComparison& figures) const {
  if (labels_.empty()) return;
  const auto& [background, common] =
      *std::ranges::max_element(labels_, {}, [](const auto& it) { return it.second.positions; });
  if (3 * common.positions > all_.positions &&
      all_.positions - common.positions >= kEnoughPositions) {
    // Background that turns into something else is a loss too.
    AddFigure(figures, v1::MEASURE_LOST_FOREGROUND, all_.loss / (all_.mass - common.mass),
              absl::StrCat(background));
  }
  // A label that the original is seldom sure of may well give way to its neighbour.
  const auto loss = [](const auto& it) {
    return it.second.mass >= kEnoughPositions ? it.second.loss / it.second.mass : -1;
  };
  const auto& worst = *std::ranges::max_element(labels_, {}, loss);
  if (loss(worst) >= 0) {
    AddFigure(figures, v1::MEASURE_LOST_LABEL, loss(worst), absl::StrCat(worst.first));
  }
}

}  // namespace onnxmill
