// Splits an output's error into scale, bias and noise, and by channel.

#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "engine/ir/tensor.h"
#include "onnxmill/v1/verification.pb.h"

namespace onnxmill {

class ChannelTally {
 public:
  // Both hold floats, and have the same dims. Values at or below `mask_level` are left out.
  absl::Status Add(const Tensor& expected, const Tensor& actual, double mask_level);

  // With `holds_confidences`, a channel from 0 to 1 counts only as far as it has some high values.
  void Write(bool holds_confidences, v1::OutputComparison& figures) const;

  void serialize(auto& archive) { archive(all_, axes_); }

 private:
  struct Sums {
    void Add(double value, double error);
    void serialize(auto& archive) {
      archive(count, zeros, outside_unit, errors, signal, noise, products);
    }

    double count = 0;
    double zeros = 0;
    double outside_unit = 0;  // How many values are below 0 or above 1.
    double errors = 0;
    double signal = 0;
    double noise = 0;
    double products = 0;  // Of each value and its error.
  };
  using Channels = std::vector<Sums>;

  // Drops each axis whose size is not that of earlier samples.
  void FitAxesTo(std::span<const int64_t> dims);
  size_t FeatureAxis() const { return axes_.size() > 3 ? 1 : axes_.size() - 1; }
  void WriteScale(v1::OutputComparison& figures) const;
  void WriteBias(v1::OutputComparison& figures) const;
  void WriteWorstChannel(bool holds_confidences, v1::OutputComparison& figures) const;

  Sums all_;
  std::vector<Channels> axes_;  // Empty for an axis that is not followed.
};

}  // namespace onnxmill
