#include "engine/rewrite/pattern.h"

#include <algorithm>
#include <cmath>

#include "engine/operators/traits.h"

namespace onnxmill {
namespace {

bool TakesOperatorOf(const PatternTerm& term, const Node& node) {
  return std::ranges::any_of(term.operators,
                             [&](const std::string& op) {
                               return op == node.op_type() || op == "Any" ||
                                      (op == "Reshaping" && Has(node, kReshapes));
                             }) ||
         std::ranges::any_of(term.alternatives,
                             [&](const PatternTerm& it) { return TakesOperatorOf(it, node); });
}

// A depth-first search. Each step is given what remains to be done, and undoes itself if that
// fails.
class Search {
 public:
  using Rest = absl::FunctionRef<bool()>;

  Search(const Node& root, const Analysis& analysis) : root_(root), analysis_(analysis) {}

  const Bindings& bindings() const { return bindings_; }

  // The outermost node need not have a first output, and anything may read it.
  bool MatchRoot(const PatternTerm& term, Rest rest) {
    return TakesOperatorOf(term, root_) && Bind(term.name, root_.optional_output(0), [&] {
             if (term.alternatives.empty()) return MatchInputs(term, root_, rest);
             return std::ranges::any_of(term.alternatives,
                                        [&](const PatternTerm& it) { return MatchRoot(it, rest); });
           });
  }

  // Whether nothing outside the match reads what its inner nodes make.
  bool IsClosed() const {
    const auto is_inside = [&](const Use& use) {
      return use.node == &root_ || std::ranges::count(inner_, use.node) > 0;
    };
    return std::ranges::all_of(inner_, [&](const Node* node) {
      return std::ranges::all_of(node->outputs(), [&](const Value* output) {
        return output == nullptr || (!analysis_.liveness().IsPinned(*output) &&
                                     std::ranges::all_of(output->uses(), is_inside));
      });
    });
  }

 private:
  bool MatchInputs(const PatternTerm& term, const Node& node, Rest rest) {
    return MatchFrom(0, term, node, /*is_swapped=*/false, rest) ||
           (term.inputs.size() == 2 && Has(node, kCommutes) &&
            MatchFrom(0, term, node, /*is_swapped=*/true, rest));
  }

  bool MatchFrom(size_t index, const PatternTerm& term, const Node& node, bool is_swapped,
                 Rest rest) {
    if (index == term.inputs.size()) return rest();
    Value* input = node.optional_input(is_swapped ? 1 - index : index);
    return input != nullptr && MatchValue(term.inputs[index], *input, node, [&] {
             return MatchFrom(index + 1, term, node, is_swapped, rest);
           });
  }

  bool IsNumber(double number, const Value& value, const Node& reader) {
    const std::optional<double> given = analysis_.reader().ScalarOf(&value);
    if (!given) return false;
    const Facts& facts = analysis_.Of(&value);
    // Whole numbers are exact in any type. Others may have been rounded, or typed to six digits.
    const double rounding = facts.type == DataType::kFloat16 ? 1e-3 : 5e-6;
    const double slack = number == std::floor(number) ? 0 : rounding * std::abs(number);
    return std::abs(*given - number) <= slack &&
           (facts.rank() == 0 || std::ranges::any_of(reader.inputs(), [&](const Value* other) {
              return other != &value && facts.rank() && analysis_.Of(other).rank() >= facts.rank();
            }));
  }

  bool Bind(std::string_view name, Value* value, Rest rest) {
    if (name.empty()) return rest();
    const auto bound = std::ranges::find(bindings_, name, &Bindings::value_type::first);
    if (bound != bindings_.end()) return bound->second == value && rest();
    bindings_.emplace_back(name, value);
    if (rest()) return true;
    bindings_.pop_back();
    return false;
  }

  bool MatchValue(const PatternTerm& term, Value& value, const Node& reader, Rest rest) {
    if (term.number) return IsNumber(*term.number, value, reader) && rest();
    return (!term.is_constant || value.is_constant()) && Bind(term.name, &value, [&] {
             if (term.alternatives.empty()) return MatchProducer(term, value, rest);
             return std::ranges::any_of(term.alternatives, [&](const PatternTerm& it) {
               return MatchValue(it, value, reader, rest);
             });
           });
  }

  bool MatchProducer(const PatternTerm& term, const Value& value, Rest rest) {
    if (term.operators.empty()) return rest();
    const Node* node = value.producer();
    if (node == nullptr || value.output_index() != 0 || !TakesOperatorOf(term, *node) ||
        !analysis_.IsSound(*node)) {
      return false;
    }
    if (term.is_shared) return MatchInputs(term, *node, rest);
    // Work must not move into a loop.
    if (&node->graph() != &root_.graph()) return false;
    inner_.push_back(node);
    if (MatchInputs(term, *node, rest)) return true;
    inner_.pop_back();
    return false;
  }

  const Node& root_;
  const Analysis& analysis_;
  Bindings bindings_;
  std::vector<const Node*> inner_;
};

}  // namespace

bool Pattern::CanEndIn(const Node& node) const { return TakesOperatorOf(root_, node); }

bool Pattern::Match(Node& node, const Analysis& analysis,
                    absl::FunctionRef<bool(const Bindings&)> accept) const {
  Search search(node, analysis);
  return search.MatchRoot(root_, [&] { return search.IsClosed() && accept(search.bindings()); });
}

}  // namespace onnxmill
