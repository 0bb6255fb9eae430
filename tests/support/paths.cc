#include "tests/support/paths.h"

namespace onnxmill {

std::filesystem::path SourceFolder() { return ONNXMILL_SOURCE_DIR; }
std::filesystem::path ProgramFolder() { return ONNXMILL_BIN_DIR; }

}  // namespace onnxmill
