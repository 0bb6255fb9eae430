// What each output of a model is for, as far as its name and its last nodes tell.

#pragma once

#include <span>
#include <string>

#include "engine/verify/pairing.h"

namespace onnxmill {

ScoreKind ScoreKindOf(const Value& output);

// The outputs that `patterns` name decide. Without any, all do but the caches that the model is fed
// again: their errors matter only as far as they show in the others.
absl::Status ChooseDecidingOutputs(std::span<const std::string> patterns, Pairing& pairing);

}  // namespace onnxmill
