// From the figures of a verification to its verdict, and to what the user should do.

#pragma once

#include <optional>
#include <string>

#include "engine/verify/tolerance.h"

namespace onnxmill {

// Where the converted model comes from, so that advice fits.
struct Provenance {
  bool is_chain = false;
  // The last pass that rounded, and that takes keep_node.
  std::string keeping_pass;
  bool was_calibrated = false;
  bool is_for_an_accelerator = false;
};

// Why a run could not be made, and what follows from that.
struct Obstacle {
  v1::Verdict verdict;
  std::string reason;
};

struct Circumstances {
  Criteria criteria;
  Provenance origin;
  std::optional<Obstacle> obstacle;
  // Whether some overflow is more than masks that add up.
  bool overflowed_past_masks = false;
};

// Sets the verdict, its reason and the warnings that follow from the figures.
void Conclude(const Circumstances& circumstances, v1::Verification& verification);

}  // namespace onnxmill
