// Arithmetic on sizes that are not known until a model runs.

#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace onnxmill {

// A number, or an expression of a DimAlgebra. Two that compare equal are equal on every run; two
// that do not may still be.
class Dim {
 public:
  Dim(int64_t number) : number_(number) {}  // NOLINT(google-explicit-constructor)

  std::optional<int64_t> number() const {
    return is_number() ? std::optional(number_) : std::nullopt;
  }
  bool is_number() const { return id_ == 0; }
  bool is_positive_number() const { return number_ > 0; }
  // Of an expression, from 1.
  uint32_t id() const { return id_; }
  static Dim WithId(uint32_t id) {
    Dim dim = 0;
    dim.id_ = id;
    return dim;
  }

  auto operator<=>(const Dim&) const = default;

 private:
  int64_t number_;
  uint32_t id_ = 0;
};

using Dims = std::vector<Dim>;

// Empty unless all are numbers.
std::optional<std::vector<int64_t>> Numbers(std::span<const Dim> dims);

// Expressions are polynomials in atoms, such as an input's batch size. A result that overflows or
// grows long becomes an atom about which nothing is known, so each step takes bounded time.
class DimAlgebra {
 public:
  // A new size: equal to no other, and not negative.
  Dim Unknown() { return NewAtom({.is_size = true}); }
  // The size of that name.
  Dim Named(std::string_view name);
  // The name that it was made from; empty for any other size.
  std::string_view NameOf(Dim dim) const;
  // The result of some function, which is the same for the same `function` and operands.
  Dim Apply(std::string_view function, Dims operands, bool is_size);

  Dim Add(Dim a, Dim b);
  Dim Sub(Dim a, Dim b) { return Add(a, Mul(b, -1)); }
  Dim Mul(Dim a, Dim b);
  Dim Product(std::span<const Dim> dims);
  // Rounds towards zero.
  Dim Div(Dim a, Dim b);
  // Empty unless `b` divides `a` on every run.
  std::optional<Dim> Quotient(Dim a, Dim b);
  Dim Min(Dim a, Dim b);
  Dim Max(Dim a, Dim b);
  // What two sizes broadcast to, given that they do.
  Dim Broadcast(Dim a, Dim b);

  // Whether nothing ties it to any other size.
  bool IsUnknown(Dim dim) const { return !dim.is_number() && entries_[dim.id()].is_unknown(); }
  // Whether it is known never to be negative.
  bool IsSize(Dim dim) const;
  // Empty if it depends on the run.
  std::optional<bool> IsLess(Dim a, Dim b);

 private:
  using Monomial = std::vector<uint32_t>;  // Atoms, sorted.
  struct ByDegree {
    bool operator()(const Monomial& a, const Monomial& b) const {
      return a.size() != b.size() ? a.size() < b.size() : a < b;
    }
  };
  using Polynomial = std::map<Monomial, int64_t, ByDegree>;
  struct Atom {
    std::string function;
    Dims operands;
    bool is_size;
  };

  Dim NewAtom(Atom atom);
  // Null unless it is one atom, the result of `function`.
  const Dims* OperandsOf(Dim dim, std::string_view function) const;
  Polynomial Expand(Dim dim) const;
  Dim Intern(Polynomial polynomial);

  // By id. An atom has an id as well, and no polynomial.
  struct Entry {
    const Polynomial* polynomial = nullptr;
    Atom atom;

    bool is_unknown() const { return polynomial == nullptr && atom.function.empty(); }
  };
  std::vector<Entry> entries_ = {{}};
  std::map<Polynomial, Dim> polynomials_;
  std::map<std::pair<std::string, Dims>, Dim> applications_;
};

}  // namespace onnxmill
