// The limits that an output is held to, and its verdict.

#pragma once

#include <string>

#include "engine/rewrite/edit_context.h"
#include "engine/verify/comparison.h"

namespace onnxmill {

// The noise of 8 and 4 bits is spread over many features, and mostly cancels in what uses them. So
// their error may be this much larger than that of other outputs.
inline constexpr double kFeatureLeeway = 1.5;

// Where the converted model comes from, so that advice fits.
struct Provenance {
  bool is_chain = false;
  // The last pass that rounded, and that takes keep_node.
  std::string keeping_pass;
  bool is_our_float16 = false;
  bool is_for_an_accelerator = false;
  bool is_a_language_model = false;
};

// What a candidate is held to.
struct Criteria {
  v1::Tolerance given;
  Rounding rounding = Rounding::kNone;  // Sets the limits that `given` leaves out.
  bool inputs_are_made_up = false;
  Provenance origin;
  // By this factor, a share of labels or scores may be past its default limit. It is for few
  // samples.
  double leeway = 1;

  v1::Standard standard() const;
  // Whether the user has chosen a measure of accuracy, which then takes the place of ours.
  bool names_a_measure() const;
  bool names_a_score_limit() const;
};

// The figures of `tally`, with the limits that apply to them and a verdict. `wobble` has those of
// the original against itself under other rounding, which a lossless chain may reach too.
v1::OutputComparison HoldToLimits(const OutputTally& tally, const Criteria& criteria,
                                  const v1::OutputComparison& wobble = {});

}  // namespace onnxmill
