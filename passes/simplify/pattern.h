// The shapes of graph that rules look for, written as calls:
//
//   Div(d=Sub(x, ReduceMean(x)), Sqrt(Add(ReduceMean(Pow(d, 2)), #epsilon)))
//
//   x            any value; the same name again is the same value
//   #x           a constant
//   2            a constant with one element of about that value, which adds no axis to the result
//   Op(a, b)     the first output of a sound node whose inputs begin with a and b. Those of Add,
//                Mul, And and Or may be either way round. Nothing outside the match may read it.
//   Op*(a)       the same, but anything may read it
//   Op1|Op2(a)   either operator
//   d=Op(a)      names the output
//   Any()        as the whole pattern, any sound node

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "passes/simplify/analysis.h"
#include "passes/simplify/editor.h"

namespace onnxmill {

using Bindings = std::vector<std::pair<std::string_view, Value*>>;

class Pattern {
 public:
  explicit Pattern(std::string_view text) : root_(Parse(text)) {}

  // The operators of its outermost node.
  const std::vector<std::string>& operators() const { return root_.operators; }

  // Calls `accept` for each way in which `node`, one of operators(), matches, until it says yes.
  bool Match(Node& node, Analysis& analysis, const Editor& editor,
             absl::FunctionRef<bool(const Bindings&)> accept) const;

 private:
  struct Term {
    std::string name;
    std::vector<std::string> operators;
    std::vector<Term> inputs;
    std::optional<double> number;
    bool is_constant = false;
    bool is_shared = false;
  };
  class Search;

  // Consumes one term.
  static Term Parse(std::string_view& text);

  Term root_;
};

}  // namespace onnxmill
