#include "engine/runtime/route.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <utility>

namespace onnxmill {
namespace {

// Ours, the runtime's, and what it folds that into and then packs.
constexpr uint64_t kOptimizedCopies = 4;
// For the values inside a stage, unless one sample has more.
constexpr uint64_t kStageScratchBytes = 256 * kMiB;

std::vector<uint64_t> WaitingAfterEachPiece(const Route& route) {
  ValueSet read_later;
  for (const Piece& piece : route.pieces) {
    read_later.insert(piece.inputs.begin(), piece.inputs.end());
  }
  std::vector<uint64_t> waiting;
  waiting.reserve(route.pieces.size());
  for (uint64_t bytes = 0; const Piece& piece : route.pieces) {
    for (const Value* output : piece.outputs) {
      if (output->producer() != nullptr && read_later.contains(output)) {
        bytes += route.footprints.Of(output);
      }
    }
    for (const Value* input : piece.last_read) bytes -= route.footprints.Of(input);
    waiting.push_back(bytes);
  }
  return waiting;
}

// A stage ends where all samples fit, or where about as little waits as anywhere nearby.
std::vector<Stage> StagesOf(std::span<const uint64_t> waiting, size_t samples) {
  constexpr size_t kNearby = 8;
  std::vector<Stage> stages;
  uint64_t most = 1;
  for (size_t begin = 0, i = 0; i < waiting.size(); ++i) {
    const size_t first = i - std::min(i, kNearby);
    const uint64_t least =
        std::ranges::min(waiting.subspan(first, std::min(i + kNearby + 1, waiting.size()) - first));
    if (waiting[i] > kStageScratchBytes / samples && waiting[i] > least + (least / 2)) {
      most = std::max(most, waiting[i]);
      continue;
    }
    stages.push_back({begin, i + 1, std::clamp<size_t>(kStageScratchBytes / most, 1, samples)});
    begin = i + 1;
    most = 1;
  }
  return stages;
}

absl::StatusOr<std::optional<bool>> SwitchIn(const Feeds& feeds, const std::string& name) {
  const auto feed = std::ranges::find(feeds, name, &NamedValue::name);
  if (feed == feeds.end() || feed->parts.size() != 1 || feed->parts.front().byte_size() != 1) {
    return std::nullopt;
  }
  ABSL_ASSIGN_OR_RETURN(const std::string byte, feed->parts.front().payload()->ReadAll());
  return byte.front() != 0;
}

class RoutePlanner {
 public:
  RoutePlanner(const Model& model, const Selection& samples, const RunOptions& options,
               const RunBudget& budget, Spill* spill)
      : model_(model), samples_(samples), options_(options), budget_(budget), spill_(spill) {}

  absl::StatusOr<Route> Whole() const {
    std::vector<size_t> places(samples_.indices.size());
    std::iota(places.begin(), places.end(), 0);
    return Through(std::nullopt, std::move(places), samples_.largest);
  }

  // Empty if a sample does not say which branch it takes.
  absl::StatusOr<std::vector<Route>> ByBranch(const std::string& name) const {
    std::array<std::vector<size_t>, 2> places;
    std::array<std::vector<size_t>, 2> indices;
    std::map<size_t, FeedSizes> sizes;
    for (size_t place = 0; const size_t index : samples_.indices) {
      ABSL_ASSIGN_OR_RETURN(const Feeds feeds, samples_.read(index));
      ABSL_ASSIGN_OR_RETURN(const std::optional<bool> is_on, SwitchIn(feeds, name));
      if (!is_on) return std::vector<Route>();
      places[*is_on ? 1 : 0].push_back(place++);
      indices[*is_on ? 1 : 0].push_back(index);
      sizes.emplace(index, feeds);
    }
    std::vector<Route> routes;
    for (const size_t side : {0, 1}) {
      if (places[side].empty()) continue;
      const std::vector<size_t> largest =
          places[1 - side].empty() ? samples_.largest
                                   : LargestOf(indices[side], [&](size_t it) -> const FeedSizes& {
                                       return sizes.at(it);
                                     });
      ABSL_ASSIGN_OR_RETURN(routes.emplace_back(), Through(side == 1, places[side], largest));
    }
    return routes;
  }

 private:
  absl::StatusOr<Route> Through(std::optional<bool> branch, std::vector<size_t> places,
                                std::span<const size_t> largest) const {
    Route route = {.model = &model_, .places = std::move(places)};
    const bool repeats = !options_.optimize && (route.places.size() > 2 || options_.goes_on);
    ABSL_ASSIGN_OR_RETURN(std::optional<RunForm> form,
                          FormToRun(model_, {branch, !options_.optimize, repeats ? spill_ : nullptr,
                                             options_.observer_bytes != nullptr}));
    if (form) {
      route.form = std::make_shared<const RunForm>(*std::move(form));
      route.model = &route.form->model;
    }
    for (const size_t index : largest) {
      ABSL_ASSIGN_OR_RETURN(const Feeds feeds, samples_.read(index));
      ABSL_ASSIGN_OR_RETURN(Footprints own, EstimateFootprints(*route.model, feeds, budget_.bytes));
      route.footprints.Include(std::move(own));
    }
    route.pieces = CutIntoPieces(*route.model, route.footprints,
                                 {.budget = budget_.bytes,
                                  .weight_copies = options_.optimize ? kOptimizedCopies : 1,
                                  .observer_bytes = options_.observer_bytes});
    route.waiting = WaitingAfterEachPiece(route);
    route.stages = StagesOf(route.waiting, route.places.size());
    return route;
  }

  const Model& model_;
  const Selection& samples_;
  const RunOptions& options_;
  const RunBudget& budget_;
  Spill* spill_;
};

}  // namespace

const Piece* Route::heaviest() const {
  return &*std::ranges::max_element(pieces, {}, &Piece::bytes);
}

uint64_t Route::ScratchOfASample() const {
  uint64_t bytes = std::ranges::max(waiting);
  for (const Value* output : model->graph().outputs()) bytes += footprints.Of(output);
  return bytes;
}

uint64_t Route::ScratchOfAll(bool is_last) const {
  uint64_t most = 0;
  uint64_t aside = 0;
  for (const Stage& stage : stages) {
    const auto own = std::span(waiting).subspan(stage.begin, stage.end - stage.begin);
    if (is_last) aside = 0;
    for (size_t i = stage.begin; i < stage.end && (!is_last || stage.round < places.size()); ++i) {
      aside += pieces[i].observed_bytes;
    }
    most = std::max(
        most, aside + std::max(own.back() * places.size(), std::ranges::max(own) * stage.round));
  }
  return most;
}

std::vector<size_t> ProbesOf(std::span<const Route> routes) {
  std::vector<size_t> ids;
  for (const Route& route : routes) {
    for (const Piece& piece : route.pieces) {
      std::ranges::copy(ProbesIn(piece.nodes), std::back_inserter(ids));
    }
  }
  return ids;
}

absl::StatusOr<std::vector<Route>> PlanRoutes(const Model& model, const Selection& samples,
                                              const RunOptions& options, const RunBudget& budget,
                                              Spill* spill) {
  const RoutePlanner planner(model, samples, options, budget, spill);
  const Value* input = SwitchOf(model);
  std::vector<Route> routes;
  if (input != nullptr && options.observer) {
    ABSL_ASSIGN_OR_RETURN(routes, planner.ByBranch(input->name()));
    if (!routes.empty()) return routes;
  }
  ABSL_ASSIGN_OR_RETURN(Route whole, planner.Whole());
  if (input != nullptr && !options.observer && whole.heaviest()->bytes > budget.bytes) {
    ABSL_ASSIGN_OR_RETURN(routes, planner.ByBranch(input->name()));
  }
  if (routes.empty()) routes.push_back(std::move(whole));
  return routes;
}

}  // namespace onnxmill
