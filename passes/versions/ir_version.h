// Which IR version a model needs.

#pragma once

#include <cstdint>
#include <string>

#include "passes/pass.h"

namespace onnxmill {

struct IrNeed {
  int64_t version;
  std::string feature;  // Such as "local functions".
  std::string remedy;   // A pass that removes it, if there is one.
};

// The newest feature that the model uses.
IrNeed NeededIrVersion(const Model& model);

}  // namespace onnxmill
