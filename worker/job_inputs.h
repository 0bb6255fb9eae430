// What a worker's job names, in the engine's own terms.

#pragma once

#include <functional>
#include <vector>

#include "base/error.h"
#include "engine/runtime/settings.h"
#include "files/model_files.h"
#include "onnxmill/worker/v1/worker.pb.h"

namespace onnxmill {

absl::StatusOr<std::vector<ModelFile>> FindFiles(
    const google::protobuf::RepeatedPtrField<worker::v1::InputFile>& files);

int ThreadsOf(const worker::v1::Job& job);

absl::StatusOr<TrialSettings> TrialSettingsOf(
    const worker::v1::Job& job, std::function<void(const v1::RunProgress&)> on_progress);

}  // namespace onnxmill
