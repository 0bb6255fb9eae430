#pragma once

#include <cstdint>
#include <utility>

#include "engine/rewrite/edit_context.h"
#include "engine/rewrite/type_plan.h"

namespace onnxmill {

inline bool FitsInt32(int64_t number) { return std::in_range<int32_t>(number); }

// Finds the constants that int32 does not hold, and has `change` keep all that is computed from
// them or from the `unbounded` values.
// What meets one in a node is likely to be as large, so the way to that is kept too.
absl::Status KeepWideValues(const Model& model, const Analysis& analysis,
                            std::span<const Value* const> unbounded, TypeChange& change,
                            EditContext& context);

}  // namespace onnxmill
