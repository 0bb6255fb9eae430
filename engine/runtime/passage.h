// Takes samples along their routes.

#pragma once

#include <span>

#include "engine/runtime/route.h"  // IWYU pragma: export
#include "engine/tensor/spill.h"

namespace onnxmill {

absl::StatusOr<RunSummary> Travel(std::span<const Route> routes, const Selection& samples,
                                  const RunOptions& options, const TrialSettings& settings,
                                  Spill& spill);

// A copy in scratch space, which is freed with it.
absl::StatusOr<NamedValue> SetAside(const NamedValue& value, Spill& spill);

}  // namespace onnxmill
