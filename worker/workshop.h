#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "engine/runtime/settings.h"
#include "onnxmill/worker/v1/worker.pb.h"
#include "worker/job.h"

namespace onnxmill {

// What all the results of a job are made with.
class Workshop {
 public:
  Workshop(const worker::v1::Job& job, const ProgressSink& on_progress, const ReserveSpace& reserve)
      : job(job),
        spill(std::filesystem::path(job.output_folder()) / "spill", reserve),
        on_progress_(on_progress) {}
  Workshop(const Workshop&) = delete;
  Workshop& operator=(const Workshop&) = delete;

  // Finds the job's files.
  absl::Status Open();

  // These tell the parent how far the job has come.
  void EnterVariant(std::string_view name) { progress_.set_variant(name); }
  void Enter(v1::Stage stage, std::string_view pass = {});
  void CountPass();

  const worker::v1::Job& job;
  Spill spill;
  Execution execution;
  TrialSettings trials;
  std::vector<ModelFile> inputs;
  bool reforms_inputs = false;  // Whether any pass of the job does.

 private:
  const ProgressSink& on_progress_;
  v1::Progress progress_;
};

}  // namespace onnxmill
