// What each label loses, so that a common one does not hide the rest.

#pragma once

#include <cstdint>
#include <map>

#include "onnxmill/v1/verification.pb.h"

namespace onnxmill {

class LabelTally {
 public:
  // One position, at which the original gives `label` with a confidence of `mass`, of which the
  // converted model's choice lacks `loss`.
  void Add(int64_t label, double mass, double loss);

  size_t size() const { return labels_.size(); }
  double lost_share() const { return all_.mass > 0 ? all_.loss / all_.mass : 0; }
  // The figures for the foreground and for the worst label, where there are enough positions.
  void Write(v1::OutputComparison& figures) const;

  void serialize(auto& archive) { archive(all_, labels_); }

 private:
  struct Sums {
    void serialize(auto& archive) { archive(positions, mass, loss); }

    uint64_t positions = 0;
    double mass = 0;
    double loss = 0;
  };

  Sums all_;
  std::map<int64_t, Sums> labels_;  // The first few thousand that were seen.
};

}  // namespace onnxmill
