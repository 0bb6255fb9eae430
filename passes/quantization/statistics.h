// Statistics of a model's activations on the user's samples.

#pragma once

#include <optional>
#include <vector>

#include "engine/samples/samples.h"
#include "engine/tensor/channel_statistics.h"
#include "engine/tensor/histogram.h"
#include "passes/pass.h"

namespace onnxmill {

// A value to look at, and what was seen of it.
struct Watch {
  const Value* value;
  // With one, which counts from the end if it is negative, `channels` is filled too.
  std::optional<int> channel_axis;
  // What each channel is divided by first. Empty means 1.
  Floats divisors;

  Histogram histogram;
  ChannelStatistics channels;

  // Why no grid would do for it, or nothing.
  std::string_view Objection() const;
  void serialize(auto& archive) { archive(histogram, channels); }
};

absl::Status RunAndWatch(const Model& model, const Samples& samples, std::vector<Watch>& watches,
                         PassContext& context);

}  // namespace onnxmill
