#pragma once

#include <filesystem>
#include <map>
#include <string_view>
#include <vector>

#include "base/duration.h"
#include "engine/runtime/settings.h"
#include "onnxmill/worker/v1/worker.pb.h"
#include "worker/job.h"

namespace onnxmill {

// What a job of any task works with: its files, its scratch space and its settings, in the engine's
// own terms.
class JobContext {
 public:
  JobContext(const worker::v1::Job& job, const ProgressSink& on_progress,
             const ReserveSpace& reserve)
      : start(job.start()),
        limits(job.limits()),
        spill(std::filesystem::path(job.output_folder()) / "spill", reserve),
        job_(job),
        on_progress_(on_progress) {}
  JobContext(const JobContext&) = delete;
  JobContext& operator=(const JobContext&) = delete;

  // Checks the settings, and finds the files.
  absl::Status Open();
  // Fails if a part of the model was read that the client did not send.
  absl::Status CheckNothingWasMissed() const;

  // These tell the parent how far the job has come.
  void EnterVariant(std::string_view name) { progress_.set_variant(name); }
  void Enter(v1::Stage stage, std::string_view pass = {});
  void CountPass();

  // Notes which build ran the job, and how long that took.
  void Sign(v1::Report& report) const;

  const v1::Start& start;
  const v1::Limits& limits;
  Spill spill;
  Execution execution;
  TrialSettings trials;
  TrialSettings recording_trials;  // What the recording of those was made with.
  std::vector<ModelFile> inputs;
  std::vector<ModelFile> other;
  std::map<v1::Part, std::vector<ModelFile>> partners;
  bool reforms_inputs = false;  // Whether any pass of the job does.
  bool verifies = false;        // Whether any of its results is verified.
  bool is_lossy = false;        // Whether any of its passes is.
  bool has_a_planner = false;   // Whether one of its passes works out the memory of the whole job.

 private:
  absl::Status OpenTrials();
  void ShowRun(const RunPlace& place, double fraction, std::optional<double> seconds_left) const;

  const worker::v1::Job& job_;
  const ProgressSink& on_progress_;
  Clock::time_point begun_ = Clock::now();
  v1::Progress progress_;
};

}  // namespace onnxmill
