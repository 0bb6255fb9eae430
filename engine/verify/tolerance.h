// The limits that an output is held to, and its verdict.

#pragma once

#include "engine/rewrite/edit_context.h"
#include "engine/verify/comparison.h"

namespace onnxmill {

struct Criteria {
  v1::Tolerance given;
  Rounding rounding = Rounding::kNone;
  bool inputs_are_made_up = false;

  v1::Standard standard() const;
  // Whether the user has chosen a measure of accuracy, which then takes the place of ours.
  bool names_a_measure() const;
  bool names_a_score_limit() const;
  // For the report: `given`, and the defaults that apply to some kind of output.
  v1::Tolerance Complete() const;
};

// The figures of `tally`, with a verdict. `wobble` has those of the original against itself under
// other rounding, which a lossless chain may reach too.
v1::OutputComparison Judge(const OutputTally& tally, const Criteria& criteria,
                           const v1::OutputComparison& wobble = {});

}  // namespace onnxmill
