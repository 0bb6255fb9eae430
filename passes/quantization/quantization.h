// What the quantizing passes offer to other families.

#pragma once

#include "passes/quantization/layer_search.h"     // IWYU pragma: export
#include "passes/quantization/plan_size.h"        // IWYU pragma: export
#include "passes/quantization/quantize_layers.h"  // IWYU pragma: export
