// Other passes as the parts of `optimize`, and the chain that they make up.

#pragma once

#include <string_view>

#include "passes/pass.h"
#include "protocol/chain_parser.h"

namespace onnxmill {

// `pass` spells its options as validation would leave them. The rest take their defaults.
absl::Status RunAsAPart(const v1::Pass& pass, Model& model, PassContext& context);

// Runs one that is given as text, and adds it to `chain`.
absl::Status RunAndRecord(std::string_view pass, Model& model, Chain& chain, PassContext& context);

// The steps that change no result. The opset rises to `opset` if the model is below `needed`, or if
// that lets more nodes be fused.
absl::StatusOr<Chain> Streamline(Model& model, int64_t opset, int64_t needed, PassContext& context);

}  // namespace onnxmill
