#pragma once

#include <vector>

#include "engine/io/layout.h"
#include "onnxmill/v1/transfer.pb.h"

namespace onnxmill {

// The ranges of the output that the client can copy from its input, in the order of the files.
std::vector<v1::Chunk> FindCopies(const Layout& layout);

}  // namespace onnxmill
