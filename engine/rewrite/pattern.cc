#include "engine/rewrite/pattern.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.h"
#include "engine/analysis/parameters.h"
#include "engine/onnx/schemas.h"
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

constexpr double kSixDigits = 5e-6;

// Whole numbers are exact in any type. Others may have been rounded, or typed to six digits.
bool IsAbout(double number, double given, double rounding = kSixDigits) {
  return std::abs(given - number) <=
         (number == std::floor(number) ? 0 : rounding * std::abs(number));
}

bool HasValue(const Node& node, const AttributeTerm& wanted, const Analysis& analysis) {
  if (wanted.word.empty() && wanted.numbers.empty()) return true;
  const auto are_wanted = [&](const auto& numbers) {
    return std::ranges::equal(wanted.numbers, numbers, [](double number, auto given) {
      return IsAbout(number, static_cast<double>(given));
    });
  };
  if (wanted.name == "perm") return are_wanted(PermOf(node, analysis).value_or(Ints()));
  const Attribute* own = node.attribute(wanted.name);
  const std::optional<Schema> schema = own == nullptr ? Schema::Of(node) : std::nullopt;
  const onnx::AttributeProto* given = schema ? schema->DefaultOf(wanted.name) : nullptr;
  if (own != nullptr && !own->is_reference()) given = &own->proto;
  if (given == nullptr) return false;
  if (!wanted.word.empty()) return given->s() == wanted.word;
  if (given->has_f()) return are_wanted(std::array{given->f()});
  if (!given->ints().empty()) return are_wanted(given->ints());
  const std::optional<int64_t> rank = analysis.Of(node.optional_input(0)).rank();
  const bool is_axis = wanted.name == "axis" && rank;
  return are_wanted(std::array{given->i()}) ||
         (is_axis && are_wanted(std::array{given->i() + (given->i() < 0 ? *rank : -*rank)}));
}

// Null if the term takes all that the node has.
const Attribute* UnlistedAttribute(const PatternTerm& term, const Node& node) {
  if (term.takes_any_attribute) return nullptr;
  for (const Attribute& attribute : node.attributes()) {
    if (std::ranges::count(term.attributes, attribute.name(), &AttributeTerm::name) > 0) continue;
    const std::optional<Schema> schema = Schema::Of(node);
    if (!schema || !schema->IsDefault(attribute.proto)) return &attribute;
  }
  return nullptr;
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

  // Why the nodes that were found are no match after all, or nothing.
  std::string Objection() const {
    for (const auto& [term, node] : matched_) {
      if (const Attribute* unlisted = UnlistedAttribute(*term, *node)) {
        return absl::StrCat("its ", node->op_type(), " sets ", Quote(unlisted->name()));
      }
    }
    return IsClosed() ? "" : "a value inside it is needed elsewhere too";
  }

 private:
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

  bool MatchInputs(const PatternTerm& term, const Node& node, Rest rest) {
    const auto has_value = [&](const AttributeTerm& it) { return HasValue(node, it, analysis_); };
    if (!std::ranges::all_of(term.attributes, has_value)) return false;
    matched_.emplace_back(&term, &node);
    const bool matches = MatchFrom(0, term, node, /*is_swapped=*/false, rest) ||
                         (term.inputs.size() == 2 && Has(node, kCommutes) &&
                          MatchFrom(0, term, node, /*is_swapped=*/true, rest));
    matched_.pop_back();
    return matches;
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
    return IsAbout(number, *given, facts.type == DataType::kFloat16 ? 1e-3 : kSixDigits) &&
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
  absl::InlinedVector<std::pair<const PatternTerm*, const Node*>, 16> matched_;
};

}  // namespace

bool Pattern::CanEndIn(const Node& node) const { return TakesOperatorOf(root_, node); }

bool Pattern::Match(Node& node, const Analysis& analysis,
                    absl::FunctionRef<bool(const Bindings&)> accept, std::string* near_miss) const {
  Search search(node, analysis);
  return search.MatchRoot(root_, [&] {
    const std::string objection = search.Objection();
    if (near_miss != nullptr && near_miss->empty()) *near_miss = objection;
    return objection.empty() && accept(search.bindings());
  });
}

}  // namespace onnxmill
