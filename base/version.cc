#include "base/version.h"

namespace onnxmill {

std::string_view Version() { return ONNXMILL_VERSION; }
std::string_view BuildCommit() { return ONNXMILL_COMMIT; }

}  // namespace onnxmill
