// Einsum as Transposes, sums and one MatMul for each further operand. No value is larger than the
// operands and the products that the equation itself has.

#include <algorithm>
#include <array>
#include <limits>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "engine/analysis/equation.h"
#include "engine/rewrite/decomposition_rules.h"

namespace onnxmill {
namespace {

// A value, with a label for each of its axes.
struct Term {
  Value* value;
  std::string labels;
};

// The labels of `labels` that `others` has too, and those that it lacks.
std::string Common(std::string labels, std::string_view others) {
  std::erase_if(labels, [&](char it) { return !absl::StrContains(others, it); });
  return labels;
}

std::string Without(std::string labels, std::string_view others) {
  std::erase_if(labels, [&](char it) { return absl::StrContains(others, it); });
  return labels;
}

Ints PlacesOf(std::string_view labels, std::string_view among) {
  Ints places;
  for (const char label : labels) places.push_back(static_cast<int64_t>(among.find(label)));
  return places;
}

// Its axes in that order. A label that it lacks becomes an axis of size 1.
Term Arranged(NodeBuilder& b, Term term, const std::string& order) {
  const Ints perm = PlacesOf(Common(order, term.labels), term.labels);
  if (!std::ranges::is_sorted(perm)) term.value = b.Op("Transpose", {term.value}, {{"perm", perm}});
  const Ints added = PlacesOf(Without(order, term.labels), order);
  return {added.empty() ? term.value : b.OnAxes("Unsqueeze", term.value, added), order};
}

// All its axes after the first `count` as one. A -1 fails on an empty value, so it is the last
// resort.
Value* WithTailMerged(NodeBuilder& b, Value* value, size_t count) {
  Ints shape(count, 0);
  const std::optional<Dims>& dims = b.facts(value).dims;
  const Dim size = dims ? b.analysis().algebra().Product(std::span(*dims).subspan(count)) : -1;
  shape.push_back(size.number() > 0 ? *size.number() : -1);
  return b.Op("Reshape", {value, b.Constant("merged", shape)});
}

// The diagonal of a square matrix is every (n + 1)th element.
Term WithoutRepeats(NodeBuilder& b, Term term) {
  for (size_t first = 0; first < term.labels.size();) {
    const char label = term.labels[first];
    const size_t second = term.labels.find(label, first + 1);
    if (second == std::string::npos) {
      ++first;
      continue;
    }
    const Ints pair = {static_cast<int64_t>(first), static_cast<int64_t>(second)};
    Ints perm = AxesFrom(0, std::ssize(term.labels));
    std::erase_if(perm, [&](int64_t axis) { return std::ranges::count(pair, axis) > 0; });
    perm.insert(perm.end(), pair.begin(), pair.end());
    term.labels.erase(second, 1).erase(first, 1);
    Value* side = b.Op("Gather", {b.Op("Shape", {term.value}), b.Constant("axis", Ints{pair[0]})});
    Value* step = b.Op("Add", {side, b.Constant("one", Ints{1})});
    Value* flat =
        WithTailMerged(b, b.Op("Transpose", {term.value}, {{"perm", perm}}), term.labels.size());
    term.value = b.Op("Slice", {flat, b.Constant("start", Ints{0}),
                                b.Constant("end", Ints{std::numeric_limits<int64_t>::max()}),
                                b.Constant("axis", Ints{std::ssize(term.labels)}), step});
    term.labels += label;
  }
  return term;
}

// Summed over the axes that are not among `needed`.
Term Summed(NodeBuilder& b, Term term, std::string_view needed) {
  const Ints axes = PlacesOf(Without(term.labels, needed), term.labels);
  if (axes.empty()) return term;
  return {b.Reduce("ReduceSum", term.value, axes, /*keeps_dims=*/false),
          Common(term.labels, needed)};
}

// Einsum broadcasts an axis that it sums over, and MatMul does not. So `term` gets the size that
// `other` has for `label`, unless its own is known to be that size, or not to be 1.
Term Stretched(NodeBuilder& b, const Term& term, const Term& other, char label) {
  const auto size_in = [&](const Term& it) -> std::optional<Dim> {
    const std::optional<Dims>& dims = b.facts(it.value).dims;
    const size_t axis = it.labels.find(label);
    return dims && axis < dims->size() ? std::optional((*dims)[axis]) : std::nullopt;
  };
  const std::optional<Dim> own = size_in(term);
  if (own && (own == size_in(other) || own->number().value_or(1) != 1)) return term;
  Value* shape = b.Op("Gather", {b.Op("Shape", {other.value}),
                                 b.Constant("axis", PlacesOf({&label, 1}, other.labels))});
  if (const size_t after = term.labels.size() - term.labels.find(label) - 1; after > 0) {
    shape = b.Op("Concat", {shape, b.Constant("ones", Ints(after, 1))}, {{"axis", 0}});
  }
  return {b.Op("Expand", {term.value, shape}), term.labels};
}

// Each label that is not among `needed` is in both terms.
Term Multiplied(NodeBuilder& b, Term left, Term right, std::string_view needed) {
  const std::string inner = Without(left.labels, needed);
  for (const char label : inner) {
    const Term unstretched = std::exchange(left, Stretched(b, left, right, label));
    right = Stretched(b, right, unstretched, label);
  }
  if (inner.empty()) {
    const std::string order = left.labels + Without(right.labels, left.labels);
    return {b.Op("Mul", {Arranged(b, left, order).value, Arranged(b, right, order).value}), order};
  }
  // MatMul has one axis of rows and one of columns, and broadcasts all the others.
  const std::string rows = Without(left.labels, right.labels);
  const std::string columns = Without(right.labels, left.labels);
  const std::string last = {rows.empty() ? '[' : rows.back(),
                            columns.empty() ? ']' : columns.back()};
  const std::string outer = Without(Common(left.labels, needed) + columns, last);
  const auto matrices = [&](const Term& term, char own) {
    Value* value = Arranged(b, term, outer + own + inner).value;
    return Term{inner.size() > 1 ? WithTailMerged(b, value, outer.size() + 1) : value,
                outer + own + inner.front()};
  };
  Value* first = matrices(left, last[0]).value;
  const std::string order = outer + inner.front() + last[1];
  Value* second = Arranged(b, inner.size() > 1 ? matrices(right, last[1]) : right, order).value;
  Term product = {b.Op("MatMul", {first, second}), outer + last};
  const Ints unused = PlacesOf(Common(last, "[]"), product.labels);
  if (unused.empty()) return product;
  return {b.OnAxes("Squeeze", product.value, unused), Without(product.labels, "[]")};
}

// A summed axis that is known to have size 1 needs no broadcast, once it is gone.
Term WithoutSummedOnes(NodeBuilder& b, const Term& term, std::string_view output) {
  Ints axes;
  std::string labels;
  for (int64_t axis = 0; const char label : term.labels) {
    if (b.facts(term.value).size(axis) == 1 && !absl::StrContains(output, label)) {
      axes.push_back(axis);
    } else {
      labels += label;
    }
    ++axis;
  }
  return {axes.empty() ? term.value : b.OnAxes("Squeeze", term.value, axes), labels};
}

absl::Status Einsum(NodeBuilder& b) {
  const std::optional<Equation> equation = EquationOf(b.node(), b.analysis());
  if (!equation) {
    return NoRule(
        "its equation does not fit what is known of its inputs, or leaves the order of its output "
        "open");
  }
  std::vector<Term> terms;
  terms.reserve(equation->inputs.size());
  for (const std::string& labels : equation->inputs) {
    terms.push_back(WithoutSummedOnes(b, {b.input(terms.size()), labels}, equation->output));
  }
  Term result = {};
  for (size_t i = 0; i < terms.size(); ++i) {
    std::string later = equation->output;
    for (const Term& term : std::span(terms).subspan(i + 1)) later += term.labels;
    const Term next = Summed(b, WithoutRepeats(b, terms[i]), later + result.labels);
    result = i == 0 ? next : Multiplied(b, result, next, later);
  }
  return EndAs(b, Arranged(b, result, equation->output).value);
}

constexpr auto kEinsumRows = std::to_array<Decomposition>({
    {"Einsum", Einsum, "equation"},
});

}  // namespace

std::span<const Decomposition> EinsumDecompositions() { return kEinsumRows; }

}  // namespace onnxmill
