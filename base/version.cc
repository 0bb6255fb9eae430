#include "base/version.h"

namespace onnxmill {

std::string_view Version() { return ONNXMILL_VERSION; }

}  // namespace onnxmill
