#include "engine/analysis/dim.h"

#include <algorithm>
#include <iterator>
#include <limits>

#include "absl/strings/str_cat.h"

namespace onnxmill {
namespace {

constexpr size_t kMaxTerms = 12;
constexpr size_t kMaxDegree = 8;

}  // namespace

std::optional<std::vector<int64_t>> Numbers(std::span<const Dim> dims) {
  std::vector<int64_t> numbers;
  numbers.reserve(dims.size());
  for (const Dim dim : dims) {
    if (!dim.is_number()) return std::nullopt;
    numbers.push_back(*dim.number());
  }
  return numbers;
}

Dim DimAlgebra::NewAtom(Atom atom) {
  entries_.push_back({.atom = std::move(atom)});
  return Dim::WithId(entries_.size() - 1);
}

Dim DimAlgebra::Named(std::string_view name) { return Apply(absl::StrCat("'", name), {}, true); }

std::string_view DimAlgebra::NameOf(Dim dim) const {
  const std::string_view function = entries_[dim.id()].atom.function;
  return function.starts_with('\'') ? function.substr(1) : "";
}

Dim DimAlgebra::Apply(std::string_view function, Dims operands, bool is_size) {
  const auto [entry, is_new] = applications_.try_emplace({std::string(function), operands}, 0);
  if (is_new) entry->second = NewAtom({std::string(function), std::move(operands), is_size});
  return entry->second;
}

const Dims* DimAlgebra::OperandsOf(Dim dim, std::string_view function) const {
  const Atom& atom = entries_[dim.id()].atom;
  return atom.function == function ? &atom.operands : nullptr;
}

DimAlgebra::Polynomial DimAlgebra::Expand(Dim dim) const {
  if (dim == 0) return {};
  if (dim.is_number()) return {{Monomial(), *dim.number()}};
  const Polynomial* polynomial = entries_[dim.id()].polynomial;
  return polynomial != nullptr ? *polynomial : Polynomial{{Monomial{dim.id()}, 1}};
}

Dim DimAlgebra::Intern(Polynomial polynomial) {
  std::erase_if(polynomial, [](const auto& term) { return term.second == 0; });
  if (polynomial.empty()) return 0;
  const auto& [highest, factor] = *polynomial.rbegin();
  if (highest.empty()) return factor;
  if (polynomial.size() == 1 && highest.size() == 1 && factor == 1) return Dim::WithId(highest[0]);
  if (polynomial.size() > kMaxTerms || highest.size() > kMaxDegree) return NewAtom({});
  const auto [entry, is_new] =
      polynomials_.try_emplace(std::move(polynomial), Dim::WithId(entries_.size()));
  if (is_new) entries_.push_back({.polynomial = &entry->first});
  return entry->second;
}

Dim DimAlgebra::Add(Dim a, Dim b) {
  if (int64_t sum = 0; a.is_number() && b.is_number()) {
    return __builtin_add_overflow(*a.number(), *b.number(), &sum) ? NewAtom({}) : sum;
  }
  Polynomial sum = Expand(a);
  for (const auto& [monomial, factor] : Expand(b)) {
    if (__builtin_add_overflow(sum[monomial], factor, &sum[monomial])) return NewAtom({});
  }
  return Intern(std::move(sum));
}

Dim DimAlgebra::Mul(Dim a, Dim b) {
  if (a == 1 || b == 1) return a == 1 ? b : a;
  if (int64_t product = 0; a.is_number() && b.is_number()) {
    return __builtin_mul_overflow(*a.number(), *b.number(), &product) ? NewAtom({}) : product;
  }
  Polynomial product;
  const Polynomial others = Expand(b);
  for (const auto& [left, left_factor] : Expand(a)) {
    for (const auto& [right, right_factor] : others) {
      Monomial monomial;
      std::ranges::merge(left, right, std::back_inserter(monomial));
      int64_t& sum = product[monomial];
      if (int64_t term = 0; __builtin_mul_overflow(left_factor, right_factor, &term) ||
                            __builtin_add_overflow(sum, term, &sum)) {
        return NewAtom({});
      }
    }
  }
  return Intern(std::move(product));
}

Dim DimAlgebra::Product(std::span<const Dim> dims) {
  Dim product = 1;
  for (const Dim dim : dims) product = Mul(product, dim);
  return product;
}

// Long division: each step takes away the highest term.
std::optional<Dim> DimAlgebra::Quotient(Dim a, Dim b) {
  if (b == 0) return std::nullopt;
  const auto [divisor, divisor_factor] = *Expand(b).rbegin();
  Dim quotient = 0;
  for (size_t step = 0; a != 0; ++step) {
    const auto [highest, factor] = *Expand(a).rbegin();
    if (step == kMaxTerms || factor == std::numeric_limits<int64_t>::min() ||
        factor % divisor_factor != 0 || !std::ranges::includes(highest, divisor)) {
      return std::nullopt;
    }
    Monomial rest;
    std::ranges::set_difference(highest, divisor, std::back_inserter(rest));
    const Dim term = Intern({{rest, factor / divisor_factor}});
    quotient = Add(quotient, term);
    a = Sub(a, Mul(term, b));
  }
  return quotient;
}

Dim DimAlgebra::Div(Dim a, Dim b) {
  if (a.is_number() && b.is_positive_number()) return *a.number() / *b.number();
  if (const std::optional<Dim> exact = Quotient(a, b)) return *exact;
  return Apply("div", {a, b}, IsSize(a) && IsSize(b));
}

bool DimAlgebra::IsSize(Dim dim) const {
  if (dim.is_number()) return *dim.number() >= 0;
  const Entry& entry = entries_[dim.id()];
  if (entry.polynomial == nullptr) return entry.atom.is_size;
  return std::ranges::all_of(*entry.polynomial, [&](const auto& term) {
    return term.second > 0 &&
           std::ranges::all_of(term.first, [&](uint32_t id) { return entries_[id].atom.is_size; });
  });
}

std::optional<bool> DimAlgebra::IsLess(Dim a, Dim b) {
  if (a.is_number() && b.is_number()) return *a.number() < *b.number();
  if (IsSize(Sub(a, b))) return false;
  if (IsSize(Sub(Sub(b, a), 1))) return true;
  return std::nullopt;
}

Dim DimAlgebra::Min(Dim a, Dim b) {
  if (IsLess(a, b) == false) return b;
  if (IsLess(b, a) == false) return a;
  return Apply("min", {std::min(a, b), std::max(a, b)}, IsSize(a) && IsSize(b));
}

Dim DimAlgebra::Max(Dim a, Dim b) {
  if (IsLess(a, b) == false) return a;
  if (IsLess(b, a) == false) return b;
  return Apply("max", {std::min(a, b), std::max(a, b)}, IsSize(a) || IsSize(b));
}

Dim DimAlgebra::Broadcast(Dim a, Dim b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (a.is_number() || b.is_number()) return a.is_number() ? a : b;
  // A table of positions that is cut to a length fits that length, or the model fails.
  const auto is_cut_to = [&](Dim cut, Dim length) {
    const Dims* pair = OperandsOf(cut, "min");
    return pair != nullptr && std::ranges::count(*pair, length) == 1 &&
           std::ranges::any_of(*pair, [](Dim limit) { return limit.number() > 1; });
  };
  if (is_cut_to(a, b)) return b;
  if (is_cut_to(b, a)) return a;

  // It is a function of the set of sizes that have met, whatever their order.
  Dims met;
  for (const Dim dim : {a, b}) {
    const Dims* earlier = OperandsOf(dim, "broadcast");
    if (earlier == nullptr) met.push_back(dim);
    if (earlier != nullptr) met.insert(met.end(), earlier->begin(), earlier->end());
  }
  std::ranges::sort(met);
  met.erase(std::ranges::unique(met).begin(), met.end());
  return met.size() > kMaxTerms ? Unknown() : Apply("broadcast", std::move(met), true);
}

}  // namespace onnxmill
