// The way of some samples through a model: its pieces, and how many samples take them at a time.

#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "engine/runtime/pieces.h"
#include "engine/runtime/run_form.h"
#include "engine/runtime/run_options.h"
#include "engine/runtime/selection.h"
#include "engine/runtime/settings.h"

namespace onnxmill {

// Pieces between which far more waits than before and after them, as the scores of an attention do.
// So that scratch space does not hold that for all samples, they go through in rounds.
struct Stage {
  size_t begin;
  size_t end;
  size_t round;  // How many samples.
};

struct Route {
  std::shared_ptr<const RunForm> form;  // Null if the model runs as it is.
  const Model* model = nullptr;
  std::vector<size_t> places;  // Of its samples, in the selection.
  Footprints footprints;
  std::vector<Piece> pieces;
  std::vector<uint64_t> waiting;  // What a sample leaves in scratch space after each piece.
  std::vector<Stage> stages;

  const Piece* heaviest() const;
  uint64_t ScratchOfASample() const;
  // With what an observer sets aside between rounds, or for a later route.
  uint64_t ScratchOfAll(bool is_last) const;
};

std::vector<size_t> ProbesOf(std::span<const Route> routes);

// One route, or one for each branch of a model's switch that a sample takes. Branches are taken
// apart where the whole does not fit, and always for an observer, whose sums would else depend on
// the budget. `model` has to outlive them. Without `spill`, they only show what a run would take.
absl::StatusOr<std::vector<Route>> PlanRoutes(const Model& model, const Selection& samples,
                                              const RunOptions& options, const RunBudget& budget,
                                              Spill* spill);

}  // namespace onnxmill
