#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "onnxmill/v1/capabilities.pb.h"
#include "protocol/chain_parser.h"

namespace onnxmill {

// Checks a chain against a catalogue of passes, and returns it in canonical form: names, keys and
// choices as the catalogue spells them, defaults filled in, booleans as "true" or "false", and
// integers and sizes as plain decimals.
absl::StatusOr<Chain> ValidateChain(const Chain& chain, const v1::Capabilities& capabilities);

// For a pass in canonical form: its name, or that of an option, if that needs samples. Else empty.
std::string WhatNeedsSamples(const v1::Pass& pass, const v1::Capabilities& capabilities);
// For a job of this canonical chain that has no samples.
absl::Status CheckNeedsNoSamples(const Chain& chain, const v1::Capabilities& capabilities);

// Looks up a pass in any letter case. The error suggests the nearest name.
absl::StatusOr<const v1::PassInfo*> FindPassInfo(std::string_view name,
                                                 const v1::Capabilities& capabilities);

// The pass that has this name, or that people know by it, as to_float16 by "fp16".
std::optional<std::string> PassCalled(std::string_view name, const v1::Capabilities& capabilities);

// Of a pass in canonical form.
bool RunsModel(const v1::Pass& pass, const v1::Capabilities& capabilities);
bool IsLossy(const v1::Pass& pass, const v1::Capabilities& capabilities);

}  // namespace onnxmill
