#include "passes/simplify/pattern.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "passes/simplify/parameters.h"

namespace onnxmill {

Pattern::Term Pattern::Parse(std::string_view& text) {
  const auto word = [&] {
    const std::string_view taken = text.substr(0, text.find_first_of("=*(),"));
    text.remove_prefix(taken.size());
    return taken;
  };
  Term term;
  term.is_constant = absl::ConsumePrefix(&text, "#");
  std::string_view head = word();
  if (absl::ConsumePrefix(&text, "=")) term.name = std::exchange(head, word());
  term.is_shared = absl::ConsumePrefix(&text, "*");
  if (absl::ConsumePrefix(&text, "(")) {
    term.operators = absl::StrSplit(head, '|');
    while (!text.empty() && !absl::ConsumePrefix(&text, ")")) {
      term.inputs.push_back(Parse(text));
      absl::ConsumePrefix(&text, ", ");
    }
  } else if (double number = 0; absl::SimpleAtod(head, &number)) {
    term.number = number;
  } else {
    term.name = head;
  }
  return term;
}

// A depth-first search. Each step is given what remains to be done, and undoes itself if that
// fails.
class Pattern::Search {
 public:
  using Rest = absl::FunctionRef<bool()>;

  Search(Node& root, Analysis& analysis, const Editor& editor)
      : root_(root), analysis_(analysis), editor_(editor) {}

  const Bindings& bindings() const { return bindings_; }

  bool MatchInputs(const Term& term, const Node& node, Rest rest) {
    if (MatchFrom(0, term, node, false, rest)) return true;
    return (node.is("Add") || node.is("Mul") || node.is("And") || node.is("Or")) &&
           term.inputs.size() == 2 && MatchFrom(0, term, node, true, rest);
  }

  bool IsClosed() const {
    const auto is_inside = [&](const Use& use) {
      return use.node == &root_ || std::ranges::count(inner_, use.node) > 0;
    };
    return std::ranges::all_of(inner_, [&](const Node* node) {
      return std::ranges::all_of(node->outputs(), [&](const Value* output) {
        return output == nullptr ||
               (!editor_.IsKept(*output) && std::ranges::all_of(output->uses(), is_inside));
      });
    });
  }

 private:
  bool MatchFrom(size_t index, const Term& term, const Node& node, bool is_swapped, Rest rest) {
    if (index == term.inputs.size()) return rest();
    Value* input = node.optional_input(is_swapped ? 1 - index : index);
    return input != nullptr && MatchValue(term.inputs[index], *input, node, [&] {
             return MatchFrom(index + 1, term, node, is_swapped, rest);
           });
  }

  bool IsNumber(double number, const Value& value, const Node& reader) {
    const std::optional<double> given = ScalarOf(&value);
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

  bool MatchValue(const Term& term, Value& value, const Node& reader, Rest rest) {
    if (term.number) return IsNumber(*term.number, value, reader) && rest();
    if (term.is_constant && !value.is_constant()) return false;
    if (term.name.empty()) return MatchProducer(term, value, rest);
    const auto bound = std::ranges::find(bindings_, term.name, &Bindings::value_type::first);
    if (bound != bindings_.end()) {
      return bound->second == &value && MatchProducer(term, value, rest);
    }
    bindings_.emplace_back(term.name, &value);
    if (MatchProducer(term, value, rest)) return true;
    bindings_.pop_back();
    return false;
  }

  bool MatchProducer(const Term& term, const Value& value, Rest rest) {
    if (term.operators.empty()) return rest();
    const Node* node = value.producer();
    if (node == nullptr || value.output_index() != 0 ||
        std::ranges::count(term.operators, node->op_type()) == 0 || !analysis_.IsSound(*node)) {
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

  Node& root_;
  Analysis& analysis_;
  const Editor& editor_;
  Bindings bindings_;
  std::vector<const Node*> inner_;
};

bool Pattern::Match(Node& node, Analysis& analysis, const Editor& editor,
                    absl::FunctionRef<bool(const Bindings&)> accept) const {
  Search search(node, analysis, editor);
  return search.MatchInputs(root_, node,
                            [&] { return search.IsClosed() && accept(search.bindings()); });
}

}  // namespace onnxmill
