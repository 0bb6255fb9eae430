#pragma once

#include <span>

#include "files/model_files.h"
#include "onnxmill/worker/v1/worker.pb.h"

namespace onnxmill {

// Files on this machine, as a worker's job lists them.
google::protobuf::RepeatedPtrField<worker::v1::InputFile> AsInputFiles(
    std::span<const ModelFile> files);

}  // namespace onnxmill
