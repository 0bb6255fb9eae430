// What the tallies of an output's task have in common.

#pragma once

#include <cstdint>
#include <string>

#include "onnxmill/v1/verification.pb.h"

namespace onnxmill {

// A share of fewer positions says too little.
inline constexpr uint64_t kEnoughPositions = 20;

inline void AddFigure(v1::OutputComparison& figures, v1::Measure measure, double value,
                      std::string part = "") {
  v1::TaskFigure& figure = *figures.add_task_figures();
  figure.set_measure(measure);
  figure.set_value(value);
  figure.set_part(std::move(part));
}

}  // namespace onnxmill
