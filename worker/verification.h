// Verification as a job of its own, and as the last step of a conversion.

#pragma once

#include <span>
#include <vector>

#include "engine/verify/verify.h"
#include "onnxmill/worker/v1/worker.pb.h"
#include "worker/job_context.h"
#include "worker/step.h"

namespace onnxmill {

// Takes what a step did into the lineage of its chain's result.
void AccountFor(const Step& step, const PassOutcome& outcome, Lineage& lineage);

// The job's settings, for a pass that runs `model` as the passes before it have left it.
TrialSettings TrialsInTheChain(TrialSettings trials, const Model& model, const Lineage& lineage);

// Refuses bad samples and too little memory before the work, not after it. A model that cannot be
// run gets its verdict later.
absl::Status CheckCanVerify(const Model& input, JobContext& job);

struct WrittenModel {
  std::vector<ModelFile> files;
  Lineage lineage;
};

// Reads all models from their files, so that what is verified is what the user gets.
absl::StatusOr<std::vector<v1::Verification>> VerifyFiles(std::span<const WrittenModel> written,
                                                          JobContext& job);

// The verdict on what a pass that leaves ONNX has written.
v1::Verification NotForTheRuntime(std::string_view pass, const v1::Start& start);

// The error, if any, that a conversion ends with after its verification.
absl::Status CheckVerified(const v1::Report& report, const v1::Start& start);

// Compares a job's inputs with its `other` model. Any verdict is a result.
absl::StatusOr<worker::v1::JobResult> CompareModels(const worker::v1::Job& job,
                                                    const ProgressSink& on_progress,
                                                    const ReserveSpace& reserve = AlwaysGrant);

}  // namespace onnxmill
