// The parameters of sound nodes, whether their opset has them in attributes or in inputs. Axes come
// back counted from the front. Each result is empty if it is not known, or not valid.

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "engine/analysis/analysis.h"

namespace onnxmill {

// The numbers from `first` up to `end`.
Ints AxesFrom(int64_t first, int64_t end);

std::optional<int64_t> AxisOf(int64_t axis, std::optional<int64_t> rank);

// The attribute `name` if there is one, or else the input at `index`; no entries if neither is.
std::optional<Dims> ListOf(const Node& node, std::string_view name, size_t index,
                           const Analysis& analysis);
// The list "axes", of a tensor of `rank`.
std::optional<Ints> AxesOf(const Node& node, size_t index, std::optional<int64_t> rank,
                           const Analysis& analysis);

std::optional<Ints> PermOf(const Node& transpose, const Analysis& analysis);

// The beginnings of all axes, then the ends.
std::optional<Dims> PadsOf(const Node& pad, const Analysis& analysis);

// What a Slice does on one axis.
struct SliceAxis {
  int64_t axis;
  Dim start;
  Dim end;
  int64_t step;
};
std::optional<std::vector<SliceAxis>> CutsOf(const Node& slice, const Analysis& analysis);

// The indices that a slice by numbers takes from an axis of `size`.
struct Stretch {
  int64_t first;
  int64_t count;
};
std::optional<Stretch> StretchOf(const SliceAxis& cut, Dim size);

// Where `value` begins in the first input of its node, if that is a Slice or a Split that takes a
// range of the last axis and nothing else. Both sizes of that axis are then numbers.
std::optional<int64_t> StartOnLastAxis(const Value& value, const Analysis& analysis);

}  // namespace onnxmill
