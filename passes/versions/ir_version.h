// Which IR version a model needs, and how it gets there.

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

// Does nothing if the model is at `version` or beyond. Up to IR 3, initializers are listed as
// inputs and are constants all the same; so that they stay constants, they leave the inputs.
void RaiseIrVersion(Model& model, int64_t version, PassContext& context);

}  // namespace onnxmill
