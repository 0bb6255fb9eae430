#pragma once

#include <optional>

#include "engine/analysis/parameters.h"

namespace onnxmill {

// A constant with which Reshape turns `from` into `to` at every size, empty tensors included.
// Where -1 stands beside a size that may be 0, Reshape fails on that 0: that is allowed only if the
// model `has_wildcard` there already.
inline std::optional<Ints> ReshapeTarget(const std::optional<Dims>& from, const Dims& to,
                                         bool has_wildcard = false) {
  Ints target;
  int copies = 0;
  int wildcards = 0;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis].is_positive_number()) {
      target.push_back(*to[axis].number());
    } else if (from && axis < from->size() && (*from)[axis] == to[axis]) {
      target.push_back(0);
      ++copies;
    } else {
      target.push_back(-1);
      ++wildcards;
    }
  }
  const bool is_valid = wildcards == 0 || (wildcards == 1 && (copies == 0 || has_wildcard));
  return is_valid ? std::optional(target) : std::nullopt;
}

}  // namespace onnxmill
