#include "engine/runtime/trial.h"

#include <array>
#include <set>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "engine/runtime/made_up_inputs.h"
#include "engine/runtime/sample_files.h"

namespace onnxmill {
namespace {

// A batch; a model that takes none; a decoder that takes a token at a time; a frame of sound.
constexpr auto kGuesses = std::to_array<SizeGuess>({{2, 16}, {1, 16}, {1, 1}, {1, 512}});

absl::StatusOr<Trial> RunAll(const Runner& runner, Trial trial) {
  for (const Feeds& feeds : trial.inputs) {
    ABSL_ASSIGN_OR_RETURN(trial.outputs.emplace_back(), runner.Run(feeds));
  }
  return trial;
}

}  // namespace

absl::StatusOr<Trial> RunTrial(const Runner& runner, std::span<const ModelInput> inputs,
                               const TrialSettings& settings, Spill& spill,
                               absl::FunctionRef<void()> on_retry) {
  if (!settings.samples.empty()) {
    Trial trial;
    for (const std::vector<ModelFile>& files : settings.samples) {
      ABSL_ASSIGN_OR_RETURN(trial.inputs.emplace_back(), ReadSampleSet(files, inputs, spill));
    }
    return RunAll(runner, std::move(trial));
  }

  absl::Status first_error;
  std::set<std::map<std::string, int64_t>> tried;
  for (const SizeGuess guess : kGuesses) {
    ABSL_ASSIGN_OR_RETURN(MadeUpInputs made, MakeUpInputs(inputs, settings, guess));
    if (!tried.insert(made.dims).second) continue;
    absl::StatusOr<Trial> trial =
        RunAll(runner, {.inputs = std::move(made.sets), .dims = made.dims});
    if (!HasReason(trial.status(), Reason::kCannotConvert)) return trial;
    const std::string sizes =
        Shorten(Printable(absl::StrJoin(made.dims, ", ", absl::PairFormatter("="))), 250);
    first_error.Update(Error(Reason::kCannotConvert, "on made-up inputs",
                             sizes.empty() ? "" : " with ", sizes, ": ",
                             Shorten(trial.status().message(), 500),
                             "\nGive sizes with `dims`, or real inputs with `samples`."));
    on_retry();
  }
  return first_error;
}

}  // namespace onnxmill
