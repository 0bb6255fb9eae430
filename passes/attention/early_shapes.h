#pragma once

#include "engine/analysis/analysis.h"

namespace onnxmill {

// Has each Shape take its sizes from the first lasting values that have them, which are mostly the
// model's inputs. A value that is then no longer computed is not kept alive for its shape.
//
//   Shape(Concat(past[b, p], new[b, n]))  ->  Concat(b of past, p of past + n of new)
void ReadShapesEarly(Model& model, ConstantReader& reader);

}  // namespace onnxmill
