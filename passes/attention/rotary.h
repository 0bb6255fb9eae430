// Turns a spelled-out rotary embedding into RotaryEmbedding. The operator gets the sines and
// cosines that the model works out, and no table, so it takes every length that the model took.

#pragma once

#include "engine/analysis/analysis.h"
#include "engine/rewrite/edit_context.h"

namespace onnxmill {

absl::Status FuseRotaryEmbeddings(Model& model, Analysis& analysis, EditContext& context);

}  // namespace onnxmill
