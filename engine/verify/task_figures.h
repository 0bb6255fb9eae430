// What the tallies of an output's task have in common.

#pragma once

#include <cstdint>
#include <string>

#include "onnxmill/v1/verification.pb.h"

namespace onnxmill {

// A share of fewer positions says too little.
inline constexpr uint64_t kEnoughPositions = 20;

// A share of something that is lost, gathered a sample at a time.
struct LostShare {
  void Add(double weight, bool is_lost) {
    ++count;
    whole += weight;
    lost += is_lost ? weight : 0;
  }
  void serialize(auto& archive) { archive(count, whole, lost, squared_gaps); }

  uint64_t count = 0;
  double whole = 0;
  double lost = 0;
  double squared_gaps = 0;  // For boxes: of what their overlaps lack of 1.
};

inline void AddFigure(v1::OutputComparison& figures, v1::Measure measure, double value,
                      std::string part = "") {
  v1::TaskFigure& figure = *figures.add_task_figures();
  figure.set_measure(measure);
  figure.set_value(value);
  figure.set_part(std::move(part));
}

}  // namespace onnxmill
