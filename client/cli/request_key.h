#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "client/converter.h"

namespace onnxmill::cli {

// All that decides what a conversion writes.
struct Request {
  client::Job job;                     // Its samples may still be photos, text or sound.
  std::filesystem::path preprocessor;  // What prepares those, if it is not the input's folder.
  std::filesystem::path runtime;
  std::vector<std::string> further_settings;
};

// One text for an output, however its path is typed.
std::string PlaceOfOutput(const std::filesystem::path& output);

// A hash of the request, of the builds of this program and of `converter`, and of the version of
// each file that is read. It is empty if a server names no version of one.
absl::StatusOr<std::string> KeyOf(const Request& request, client::Converter& converter);

}  // namespace onnxmill::cli
