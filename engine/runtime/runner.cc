#include "engine/runtime/runner.h"

#include <malloc.h>

#include <algorithm>
#include <map>
#include <utility>

#include "engine/runtime/checkpoint.h"
#include "engine/runtime/passage.h"
#include "engine/runtime/piece_session.h"
#include "engine/runtime/recording.h"

namespace onnxmill {
namespace {

RunNeeds NeedsOf(std::span<const Route> routes, uint64_t budget) {
  RunNeeds needs;
  for (const Route& route : routes) {
    if (const Piece* piece = route.heaviest(); piece->bytes > budget) {
      needs.Include({piece->bytes, piece->nodes.back()->Describe()});
    }
    needs.Include({.scratch_of_a_sample = route.ScratchOfASample(),
                   .scratch_of_all = route.ScratchOfAll(&route == &routes.back())});
  }
  return needs;
}

std::vector<size_t> ProbesOffTheRoutes(const Model& model, std::span<const Route> routes) {
  const std::vector<size_t> reached = ProbesOf(routes);
  const absl::flat_hash_set<size_t> is_reached(reached.begin(), reached.end());
  std::vector<size_t> others;
  for (const Node& node : model.graph().node_list()) {
    std::ranges::copy_if(ProbesIn(std::array{&node}), std::back_inserter(others),
                         [&](size_t it) { return !is_reached.contains(it); });
  }
  return others;
}

}  // namespace

void RunNeeds::Include(const RunNeeds& other) {
  if (other.least_memory > least_memory) heaviest = other.heaviest;
  least_memory = std::max(least_memory, other.least_memory);
  scratch_of_a_sample = std::max(scratch_of_a_sample, other.scratch_of_a_sample);
  scratch_of_all = std::max(scratch_of_all, other.scratch_of_all);
}

absl::Status RunNeeds::CheckFits(const RunBudget& budget, uint64_t margin) const {
  if (least_memory <= budget.ceiling) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, heaviest, " needs ", FormatSize(least_memory),
               " to run, and there are ", FormatSize(budget.ceiling), ".\nGive `run_memory` ",
               (margin * least_memory / kMiB) + 1,
               "MiB. On a server, its --worker-memory has to be 128 MiB above that.");
}

Runner::Runner(Model model, const TrialSettings& settings, Spill& spill, Side side)
    : side_(side), model_(std::move(model)), settings_(settings), spill_(spill) {
  LiftWeights(model_);
  if (settings.checkpoint != nullptr) settings.checkpoint->Note(model_);
}

absl::StatusOr<RunNeeds> Runner::Needs(const Selection& samples, const RunOptions& options) const {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Route> routes,
                        PlanRoutes(model_, samples, options, settings_.budget, nullptr));
  return NeedsOf(routes, settings_.budget.bytes);
}

absl::StatusOr<RunSummary> Runner::Run(const Selection& samples, const RunOptions& options) const {
  const Recording* recording = settings_.recording.get();
  if (recording == nullptr || !recording->follower || !options.on_output) {
    return RunAlone(samples, options);
  }
  const Follower& follower = *recording->follower;
  std::map<size_t, NamedValue> encoded;
  RunOptions first = options;
  first.gathered = nullptr;  // It lacks `encoded`.
  first.on_output = [&](size_t place, const NamedValue& output) -> absl::Status {
    if (output.name == follower.encoded) {
      ABSL_ASSIGN_OR_RETURN(encoded[samples.indices[place]],
                            SetAside({follower.input, output.parts}, spill_));
    }
    return options.on_output(place, output);
  };
  ABSL_ASSIGN_OR_RETURN(RunSummary summary, RunAlone(samples, first));
  if (encoded.empty()) return summary;

  const auto read = [&](size_t index) -> absl::StatusOr<Feeds> {
    ABSL_ASSIGN_OR_RETURN(const Feeds given, samples.read(index));
    Feeds feeds = {encoded.at(index)};
    for (const auto& [name, parts] : given) {
      if (name.starts_with(kForTheFollower)) {
        feeds.push_back({name.substr(kForTheFollower.size()), parts});
      }
    }
    return feeds;
  };
  ABSL_ASSIGN_OR_RETURN(const Feeds feeds, read(samples.largest.front()));
  if (feeds.size() == 1) return summary;
  const bool is_converted = side_ == Side::kConverted && follower.converted;
  const auto pass_on = [&](size_t place, const NamedValue& output) {
    if (output.name != follower.scores) return absl::OkStatus();
    return options.on_output(place, {absl::StrCat(kForTheFollower, output.name), output.parts});
  };
  const Runner decoder((is_converted ? *follower.converted : follower.model).Clone(), settings_,
                       spill_);
  ABSL_RETURN_IF_ERROR(
      decoder
          .RunAlone({samples.indices, samples.largest, read},
                    {.optimize = is_converted && options.optimize, .on_output = pass_on})
          .status());
  return summary;
}

absl::StatusOr<RunSummary> Runner::RunAlone(const Selection& samples,
                                            const RunOptions& options) const {
  RunBudget budget = settings_.budget;
  if (options.time) budget.bytes /= 2;
  ABSL_ASSIGN_OR_RETURN(const std::vector<Route> routes,
                        PlanRoutes(model_, samples, options, budget, &spill_));
  if (!options.optimize) ABSL_RETURN_IF_ERROR(NeedsOf(routes, budget.bytes).CheckFits(budget));
  if (options.after_piece) {
    ABSL_RETURN_IF_ERROR(options.after_piece(ProbesOffTheRoutes(model_, routes)));
  }
  ABSL_ASSIGN_OR_RETURN(RunSummary summary, Travel(routes, samples, options, settings_, spill_));
  // The next run may want its memory in blocks of other sizes.
  malloc_trim(0);
  return summary;
}

}  // namespace onnxmill
