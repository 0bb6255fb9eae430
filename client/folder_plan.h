#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "client/converter.h"
#include "files/model_files.h"

namespace onnxmill::client {

// What a job does with each file of its folder. Paths are from there.
struct FolderPlan {
  struct Model {
    std::filesystem::path path;
    v1::OutputSettings output;  // For a conversion.
  };
  struct Carried {
    ModelFile file;
    bool is_needed;  // By a model that is carried too.
  };

  std::vector<Model> models;
  std::vector<Carried> carried;
};

// Fails at once on what can be known now, such as a missing data file or two results of one name.
absl::StatusOr<FolderPlan> PlanFolder(const Job& job);

// The path of a model's result for that variant, or for "" its own.
std::filesystem::path PathOfVariant(const std::filesystem::path& model, const std::string& variant);

}  // namespace onnxmill::client
