#include "passes/attention/head_layout.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "engine/analysis/parameters.h"
#include "engine/operators/traits.h"
#include "engine/rewrite/decomposition_rules.h"

namespace onnxmill {
namespace {

constexpr size_t kMostStations = 24;
constexpr int64_t kMostHeadsOrWidth = 1 << 16;

}  // namespace

std::optional<double> FactorOn(const Node& node, size_t operand, const Analysis& analysis) {
  if (!node.is("Mul") && (!node.is("Div") || operand != 0)) return std::nullopt;
  const std::optional<double> number = analysis.reader().ScalarOf(node.optional_input(1 - operand));
  if (!number || !std::isnormal(static_cast<float>(*number)) || *number < 0 ||
      analysis.Of(node.output()).rank() != analysis.Of(node.inputs()[operand]).rank()) {
    return std::nullopt;
  }
  return node.is("Mul") ? *number : 1 / *number;
}

std::optional<HeadTrace> HeadTrace::Begin(Value& value, const Options& options,
                                          const Analysis& analysis) {
  const Dims given = analysis.Of(&value).dims.value_or(Dims());
  Dims dims = given;
  if (given.size() == 3) {
    const std::optional<Dim> batch = analysis.algebra().Quotient(given.front(), options.heads);
    if (!batch) return std::nullopt;
    dims = {*batch, options.heads, given[1], given[2]};
  }
  if (dims.size() != 4) return std::nullopt;
  Axes axes = {{kBatch}, {kGroup, kRepeat}, {kToken}, {kWidth}};
  if (options.start != Start::kByHead) {
    const size_t other = options.start == Start::kTransposed ? 3 : 1;
    std::swap(dims[2], dims[other]);
    std::swap(axes[2], axes[other]);
  }
  const auto is_fit = [](Dim it) { return it.number() > 0 && it.number() <= kMostHeadsOrWidth; };
  if (!is_fit(dims[1]) || !is_fit(dims[3]) || *dims[1].number() % options.repeats != 0) {
    return std::nullopt;
  }
  if (given.size() == 3) axes = {{kBatch, kGroup, kRepeat}, axes[2], axes[3]};

  HeadTrace trace;
  trace.options_ = options;
  trace.sizes_ = {dims[0], *dims[1].number() / options.repeats, options.repeats, dims[2], dims[3]};
  for (Factors& axis : axes) axis = trace.NonTrivial(std::move(axis));
  trace.stations_.push_back({{&value}, given, std::move(axes)});
  return trace;
}

std::optional<HeadTrace> HeadTrace::Back(Value& value, const Options& options,
                                         const Analysis& analysis) {
  std::optional<HeadTrace> trace = Begin(value, options, analysis);
  while (trace && trace->stations_.size() < kMostStations) {
    const Node* node = trace->stations_.back().at.value->producer();
    if (node == nullptr || node->optional_input(0) == nullptr) break;
    const size_t operand = node->is("Mul") && node->inputs().front()->is_constant() ? 1 : 0;
    if (!trace->Step(*node, *node->inputs()[operand], /*goes_back=*/true, analysis)) break;
  }
  return trace;
}

std::optional<HeadTrace> HeadTrace::Onward(Value& value, const Options& options,
                                           const Analysis& analysis) {
  std::optional<HeadTrace> trace = Begin(value, options, analysis);
  while (trace && trace->stations_.size() < kMostStations) {
    const std::span<const Use> uses = trace->stations_.back().at.value->uses();
    if (uses.size() != 1 || uses.front().node->optional_output(0) == nullptr) break;
    const Node& node = *uses.front().node;
    if (!trace->Step(node, *node.output(), /*goes_back=*/false, analysis)) break;
  }
  return trace;
}

HeadTrace::Factors HeadTrace::NonTrivial(Factors factors) const {
  std::erase_if(factors, [&](Factor it) { return sizes_[it] == 1; });
  return factors;
}

// The same factors in the same order, in axes of other sizes.
std::optional<HeadTrace::Axes> HeadTrace::Regrouped(const Dims& dims, DimAlgebra& algebra) const {
  Axes axes(dims.size());
  size_t axis = 0;
  Dim size = 1;
  for (const Factor factor : std::views::join(stations_.back().axes)) {
    while (axis < dims.size() && dims[axis] == size) {
      ++axis;
      size = 1;
    }
    if (axis == dims.size()) return std::nullopt;
    axes[axis].push_back(factor);
    size = algebra.Mul(size, sizes_[factor]);
  }
  for (; axis < dims.size(); ++axis) {
    if (dims[axis] != std::exchange(size, 1)) return std::nullopt;
  }
  return axes;
}

// For a node that makes the heads of a group by repeating one. `dims` are its input's.
std::optional<HeadTrace::Axes> HeadTrace::BeforeRepeating(const Node& node, const Dims& dims,
                                                          const Analysis& analysis) const {
  const Station& last = stations_.back();
  if (dims.size() != last.dims.size()) return std::nullopt;
  Axes axes = last.axes;
  for (int64_t axis = 0; axis < std::ssize(dims); ++axis) {
    const bool gathers = node.is("Gather") && AxisOf(node.Int("axis", 0), dims.size()) == axis;
    if (dims[axis] == last.dims[axis] && !gathers) continue;
    const Factors before = gathers ? NonTrivial({kGroup}) : Factors();
    if (std::erase(axes[axis], kRepeat) == 0 || axes[axis] != before ||
        dims[axis] != (gathers ? groups() : 1)) {
      return std::nullopt;
    }
  }
  if (node.is("Gather")) {
    Ints owners(groups() * options_.repeats);
    for (int64_t head = 0; int64_t& owner : owners) owner = head++ / options_.repeats;
    if (analysis.reader().IntsOf(node.optional_input(1)) != owners) return std::nullopt;
  }
  return axes;
}

bool HeadTrace::Step(const Node& node, Value& next, bool goes_back, const Analysis& analysis) {
  const Station& last = stations_.back();
  const std::optional<Dims>& dims = analysis.Of(&next).dims;
  if (!dims || !analysis.IsSound(node)) return false;
  const auto is_next = [&](const Value* it) { return it == &next; };
  std::optional<Axes> axes;
  double scale = last.at.scale;
  if (Has(node, kReshapes)) {
    axes = Regrouped(*dims, analysis.algebra());
  } else if (const auto perm = node.is("Transpose") ? PermOf(node, analysis) : std::nullopt) {
    axes.emplace(perm->size());
    for (int64_t axis = 0; axis < std::ssize(*perm); ++axis) {
      (*axes)[goes_back ? (*perm)[axis] : axis] = last.axes[goes_back ? axis : (*perm)[axis]];
    }
  } else if (!goes_back) {
    return false;
  } else if (node.is("Expand") || node.is("Tile") || node.is("Gather") ||
             (node.is("Concat") && std::ranges::all_of(node.inputs(), is_next))) {
    axes = BeforeRepeating(node, *dims, analysis);
  } else if (const auto factor = FactorOn(node, is_next(node.inputs().front()) ? 0 : 1, analysis);
             factor && options_.takes_scales) {
    axes = last.axes;
    scale *= *factor;
  }
  if (!axes) return false;
  stations_.push_back({{&next, scale}, *dims, *std::move(axes)});
  return true;
}

// Its first `whole_axes` factors have an axis each.
std::optional<HeadTrace::Scaled> HeadTrace::Furthest(const Factors& order,
                                                     size_t whole_axes) const {
  const Factors wanted = NonTrivial(order);
  const auto size_of = [&](Factor it) { return sizes_[it]; };
  for (const Station& station : std::views::reverse(stations_)) {
    const bool has_rank = whole_axes == 4 ? station.dims.size() == 4 : station.dims.size() > 2;
    if (has_rank && std::ranges::equal(std::views::join(station.axes), wanted) &&
        std::ranges::equal(std::span(station.dims).first(whole_axes),
                           std::span(order).first(whole_axes), {}, {}, size_of)) {
      return station.at;
    }
  }
  return std::nullopt;
}

bool HeadTrace::IsPrivateUpTo(const Value& value) const {
  for (const Station& station : stations_) {
    const Value& it = *station.at.value;
    // A Concat that repeats its input reads it several times.
    const auto is_another = [&](const Use& use) { return use.node != it.uses().front().node; };
    if (std::ranges::any_of(it.uses(), is_another)) return false;
    if (&it == &value) return true;
    if (it.is_output()) return false;
  }
  return false;
}

HeadTrace::Scaled HeadTrace::AsRows(Builder& b) const {
  std::optional<Scaled> rows = by_token();
  if (!rows) {
    rows = AsHeads(b);
    rows->value = SwapHeadsAndTokens(b, rows->value);
  } else if (b.facts(rows->value).rank() == 3) {
    return *rows;
  }
  Value* shape = b.Constant("shape", Ints{0, 0, groups() * width()});
  return {b.Op("Reshape", {rows->value, shape}), rows->scale};
}

HeadTrace::Scaled HeadTrace::AsHeads(Builder& b) const {
  if (const std::optional<Scaled> heads = by_head()) return *heads;
  if (const std::optional<Scaled> rows = by_token()) {
    return {SwapHeadsAndTokens(b, SplitIntoHeads(b, rows->value, groups(), width())), rows->scale};
  }
  Value* value = stations_.front().at.value;
  if (stations_.front().dims.size() == 3) value = SplitOffBatch(b, value, groups());
  if (options_.start == Start::kByToken) return {SwapHeadsAndTokens(b, value)};
  if (options_.start == Start::kByHead) return {value};
  return {b.Op("Transpose", {value}, {{"perm", Ints{0, 1, 3, 2}}})};
}

Value* SplitIntoHeads(Builder& b, Value* rows, int64_t heads, int64_t width) {
  return b.Op("Reshape", {rows, b.Constant("shape", Ints{0, 0, heads, width})});
}

Value* SwapHeadsAndTokens(Builder& b, Value* value) {
  return b.Op("Transpose", {value}, {{"perm", Ints{0, 2, 1, 3}}});
}

Value* SplitOffBatch(Builder& b, Value* value, int64_t heads) {
  Value* shape =
      b.Op("Concat",
           {b.Constant("heads", Ints{-1, heads}), SizeOnAxis(b, value, 1), SizeOnAxis(b, value, 2)},
           {{"axis", 0}});
  return b.Op("Reshape", {value, shape});
}

}  // namespace onnxmill
