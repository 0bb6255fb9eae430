// The shapes of graph that rules look for, written as calls:
//
//   Div(d=Sub(x, ReduceMean(x)), Sqrt(Add(ReduceMean({Pow(d, 2) | Mul(d, d)}), #epsilon)))
//
//   x             any value; the same name again is the same value
//   #x            a constant
//   2             a constant with one element of about that value, which adds no axis
//   Op(a, b)      the first output of a sound node whose inputs begin with a and b, either way
//                 round if the operator commutes. Nothing outside the match may read it.
//   Op*(a)        the same, but anything may read it
//   Op?(a, b)     Op(a, b), or else just a
//   Op1|Op2(a)    either operator. Any is every operator, and Reshaping those with kReshapes.
//   {a | b}       either part, the first before the second
//   Mul(a, b, c)  the product of three, however they are grouped; Add likewise
//   d=Op(a)       names the output
//   $part         a part that several patterns share
//
// A node matches only if each of its attributes has its default, or is listed before the inputs:
//
//   Gemm<alpha, beta>(a, b)      any alpha and beta, but no transA
//   Pad*<mode=constant>(a)       that value, be it given or the default
//   Transpose<perm=[1,0]>(a)     a list; `perm` and `axis` match however a node spells them
//   Constant<*>()                any attribute, as with Any

#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/error.h"
#include "engine/analysis/analysis.h"

namespace onnxmill {

using Bindings = std::vector<std::pair<std::string_view, Value*>>;

// An attribute that a pattern lists. Without a word or numbers, it may have any value.
struct AttributeTerm {
  std::string name;
  std::string word;
  std::vector<double> numbers;
};

// One part of a pattern. It has operators, alternatives, a number, or none of these.
struct PatternTerm {
  std::string name;
  std::vector<std::string> operators;
  std::vector<AttributeTerm> attributes;
  std::vector<PatternTerm> inputs;
  std::vector<PatternTerm> alternatives;
  std::optional<double> number;
  bool is_constant = false;
  bool is_shared = false;
  bool takes_any_attribute = false;
};

// What the patterns of one table share.
struct PatternScope {
  std::map<std::string, std::string, std::less<>> parts;  // The text of each $part.
  // For patterns that look for a hazard, where to match too much is the safe side.
  bool takes_any_attribute = false;
};

class Pattern {
 public:
  // Refuses text that is not a pattern, and an operator that has no traits.
  static absl::StatusOr<Pattern> Parse(std::string_view text, const PatternScope& scope = {});

  // Whether a node of this one's operator can be the outermost of a match.
  bool CanEndIn(const Node& node) const;

  // Calls `accept` for each way in which `node` matches, until it says yes. If the nodes are
  // there and something else is in the way, an empty `near_miss` is set to a clause that says what.
  bool Match(Node& node, const Analysis& analysis, absl::FunctionRef<bool(const Bindings&)> accept,
             std::string* near_miss = nullptr) const;

 private:
  explicit Pattern(PatternTerm root) : root_(std::move(root)) {}

  PatternTerm root_;
};

}  // namespace onnxmill
