// The search of `optimize` along the trade between accuracy and time or size.

#pragma once

#include <optional>

#include "onnxmill/v1/optimization.pb.h"
#include "passes/precision/precision.h"
#include "protocol/chain_parser.h"

namespace onnxmill {

struct Wish {
  bool is_for_size = false;
  std::optional<uint64_t> max_size;
  Limits limits;
};

// Replaces `model`, which `chain` has made, by the fastest or smallest that meets the wish. The
// report gets the candidates. After an error, the model is as it was.
absl::Status TradeAccuracy(Model& model, const Chain& chain, const Wish& wish,
                           PassContext& context);

// Why the job's own verification, on all samples and in all its runs, would refuse `candidate`.
// Empty if it would not.
absl::StatusOr<std::string> FaultOf(Model candidate, const Model& exact, Rounding rounding,
                                    const Limits& limits, PassContext& context);

// A point for a model that was not run. With `is_exact`, it loses nothing.
absl::StatusOr<v1::TradePoint> PointFor(const Model& model, const Chain& chain, bool is_exact);

// What the job's own verification holds the result to.
v1::Tolerance LimitsToVerifyWith(const v1::Optimization& found);

}  // namespace onnxmill
