#pragma once

#include <filesystem>

namespace onnxmill {

// Of the checkout, and of the programs that were built from it.
std::filesystem::path SourceFolder();
std::filesystem::path ProgramFolder();

}  // namespace onnxmill
