// What the JSON files and the file names of an export say about its models.

#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/error.h"
#include "onnxmill/v1/job.pb.h"

namespace onnxmill::client {

// A model's place among those that generate tokens together, by the names that Optimum gives them.
struct Ensemble {
  v1::Part part = v1::PART_UNSPECIFIED;
  std::map<v1::Part, std::filesystem::path> partners;
  // The decoders that a loader may run after it, for an encoder; without one that needs a cache.
  std::vector<std::filesystem::path> decoders;
};

// All paths are from `folder`.
Ensemble EnsembleOf(const std::filesystem::path& model, const std::filesystem::path& folder);

// From the generation_config.json and config.json beside `model`, or in a folder above it.
absl::StatusOr<v1::Generation> ReadGeneration(const std::filesystem::path& model,
                                              const std::filesystem::path& folder,
                                              bool needs_start);

// The inputs and outputs of `model` that a genai_config.json beside it names. Of those that each
// layer has, it gives the first layer's.
absl::StatusOr<std::vector<std::string>> NamesInGenaiConfig(const std::filesystem::path& model);

}  // namespace onnxmill::client
