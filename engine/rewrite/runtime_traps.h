// Valid graphs that ONNX Runtime's optimizer rejects or crashes on, and the way around each.

#pragma once

#include <set>
#include <string_view>

#include "base/error.h"
#include "engine/ir/model.h"
#include "engine/rewrite/edit_context.h"

namespace onnxmill {

// Each is a phrase that describes the trap.
using Traps = std::set<std::string_view>;

// The kinds that the model has.
absl::StatusOr<Traps> FindTraps(Model& model, ConstantReader& reader);

// Keeps the optimizer out of each of `traps`, by edits that change no value, with a warning.
absl::Status AvoidTraps(Model& model, const Traps& traps, EditContext& context);

}  // namespace onnxmill
