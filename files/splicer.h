// The scanner's inverse: makes room in a serialized model for payloads that are kept elsewhere.

#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace onnxmill {

// A model file, less its big payloads.
struct SplicedModel {
  struct Gap {
    uint64_t position;  // In `bytes`, ascending.
    size_t payload;     // The value of the tensor's marker.
  };

  std::string bytes;
  std::vector<Gap> gaps;
};

// In `skeleton`, a serialized ModelProto, a tensor whose payload is elsewhere has an empty raw_data
// and a tensor_field::kMarker that indexes `payload_sizes`. The result has no markers, and all its
// lengths count the payloads that belong in its gaps.
absl::StatusOr<SplicedModel> SpliceModel(std::string_view skeleton,
                                         std::span<const uint64_t> payload_sizes);

}  // namespace onnxmill
