// The parameters of sound nodes, whether their opset has them in attributes or in inputs. Axes come
// back counted from the front. Each result is empty if it is not known, or not valid.

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "passes/simplify/analysis.h"

namespace onnxmill {

using Ints = std::vector<int64_t>;

std::optional<int64_t> AxisOf(int64_t axis, std::optional<int64_t> rank);

// The attribute `name` if there is one, or else the input at `index`; no entries if neither is.
std::optional<Dims> ListOf(const Node& node, std::string_view name, size_t index,
                           Analysis& analysis);
// The list "axes", of a tensor of `rank`.
std::optional<Ints> AxesOf(const Node& node, size_t index, std::optional<int64_t> rank,
                           Analysis& analysis);

std::optional<Ints> PermOf(const Node& transpose, Analysis& analysis);

// The beginnings of all axes, then the ends.
std::optional<Dims> PadsOf(const Node& pad, Analysis& analysis);

struct Cut {
  int64_t axis;
  Dim start;
  Dim end;
  int64_t step;
};
std::optional<std::vector<Cut>> CutsOf(const Node& slice, Analysis& analysis);

// The indices that a cut by numbers takes from an axis of `size`.
struct Stretch {
  int64_t first;
  int64_t count;
};
std::optional<Stretch> StretchOf(const Cut& cut, Dim size);

// The value of a constant with one element, if a float32 or an int64 holds it.
std::optional<double> ScalarOf(const Value* value);

// Whether it gives its input's elements other dims, and keeps their order.
bool IsReshaping(const Node& node);

}  // namespace onnxmill
