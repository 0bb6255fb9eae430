// Finds the files that make up a model on the user's disk or in a store.

#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "files/file.h"

namespace onnxmill {

class Upload;

struct ModelFile {
  std::string name;  // For the model, its file name; for data, its normalized location.
  std::filesystem::path path;
  FileStamp stamp;
  std::shared_ptr<const Upload> upload;  // In a worker, if a client takes copies of this file.
};

// What to do about a data file that is not there, or too short.
enum class MissingData : bool { kRefuse, kLeaveOut };

// The model, then each data file that it names. Links are followed by ONNX Runtime's rule: a data
// file must resolve into the model's folder, or into the folder that the model itself resolves to,
// as in the Hugging Face cache. That cache's shared store counts too.
absl::StatusOr<std::vector<ModelFile>> FindModelFiles(const std::filesystem::path& model,
                                                      MissingData missing = MissingData::kRefuse);

// Refuses `path` if it leads through a link to where no data file of `model` could be. `folder`
// holds both.
absl::Status CheckStaysInFolder(const std::filesystem::path& path,
                                const std::filesystem::path& folder,
                                const std::filesystem::path& model);

// Fails if a file was written or replaced since it was found.
absl::Status CheckUnchanged(const ModelFile& file);

}  // namespace onnxmill
