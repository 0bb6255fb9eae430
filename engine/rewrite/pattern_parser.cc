#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "engine/operators/traits.h"
#include "engine/rewrite/pattern.h"

namespace onnxmill {
namespace {

// Op(a, b, c) -> {Op(Op(a, b), c) | Op(Op(a, c), b) | Op(Op(b, c), a)}
PatternTerm InAnyGrouping(const PatternTerm& call) {
  const auto grouped = [&](size_t first, size_t second, size_t last) {
    PatternTerm inner = call;
    inner.inputs = {call.inputs[first], call.inputs[second]};
    PatternTerm outer = call;
    outer.inputs = {std::move(inner), call.inputs[last]};
    return outer;
  };
  return {.alternatives = {grouped(0, 1, 2), grouped(0, 2, 1), grouped(1, 2, 0)}};
}

bool IsOperator(const PatternTerm& term) {
  return term.alternatives.empty() ? !term.operators.empty()
                                   : std::ranges::all_of(term.alternatives, IsOperator);
}

class PatternParser {
 public:
  PatternParser(std::string_view text, const PatternScope& scope)
      : text_(text), rest_(text), scope_(scope) {}

  absl::StatusOr<PatternTerm> Whole() {
    ABSL_ASSIGN_OR_RETURN(PatternTerm root, Term());
    if (!absl::StripAsciiWhitespace(rest_).empty()) return Expected("its end");
    if (!IsOperator(root)) return Expected("an operator as its outermost part");
    return root;
  }

 private:
  absl::StatusOr<PatternTerm> Term() {
    const bool is_constant = Take("#");
    std::string_view name;
    std::string_view word = Word();
    if (Take("=")) name = std::exchange(word, Word());

    PatternTerm term;
    if (word.empty() && Take("$")) {
      const auto part = scope_.parts.find(Word());
      if (part == scope_.parts.end()) return Expected("the name of a part after $");
      ABSL_ASSIGN_OR_RETURN(term.alternatives.emplace_back(),
                            PatternParser(part->second, scope_).Whole());
    } else if (word.empty()) {
      if (!Take("{")) return Expected("a name, a number or an operator");
      ABSL_ASSIGN_OR_RETURN(term.alternatives, Terms("|", "}"));
    } else if (absl::ascii_isupper(word.front())) {
      ABSL_ASSIGN_OR_RETURN(term, Call(word));
    } else if (!name.empty()) {
      return Expected("an operator after =");
    } else if (absl::ascii_islower(word.front())) {
      name = word;
    } else if (!absl::SimpleAtod(word, &term.number.emplace())) {
      return Expected("a number");
    }
    term.name = name;
    term.is_constant = is_constant;
    return term;
  }

  absl::StatusOr<PatternTerm> Call(std::string_view first_operator) {
    PatternTerm call = {.operators = {std::string(first_operator)}};
    while (Take("|")) call.operators.emplace_back(Word());
    for (const std::string& op : call.operators) {
      if (op == "Any" || op == "Reshaping" || FindTraits(op) != nullptr) continue;
      return Expected(absl::StrCat("a known operator in place of ", Quote(op)));
    }
    call.is_shared = Take("*");
    const bool is_optional = Take("?");
    call.takes_any_attribute = scope_.takes_any_attribute || first_operator == "Any" || Take("<*>");
    if (Take("<")) {
      do {
        ABSL_ASSIGN_OR_RETURN(call.attributes.emplace_back(), ListedAttribute());
      } while (Take(","));
      if (!Take(">")) return Expected(", or >");
    }
    if (!Take("(")) return Expected("(");
    if (!Take(")")) {
      ABSL_ASSIGN_OR_RETURN(call.inputs, Terms(",", ")"));
    }
    if (is_optional) {
      if (call.inputs.empty()) return Expected("an input for the optional operator");
      return PatternTerm{.alternatives = {call, call.inputs.front()}};
    }
    const bool groups = call.operators == std::vector<std::string>{"Add"} ||
                        call.operators == std::vector<std::string>{"Mul"};
    return groups && call.inputs.size() == 3 ? InAnyGrouping(call) : call;
  }

  absl::StatusOr<AttributeTerm> ListedAttribute() {
    AttributeTerm attribute = {.name = std::string(Word())};
    if (attribute.name.empty()) return Expected("the name of an attribute");
    if (!Take("=")) return attribute;
    const bool is_list = Take("[");
    do {
      const std::string_view word = Word();
      if (!is_list && !word.empty() && absl::ascii_isalpha(word.front())) {
        attribute.word = word;
      } else if (!absl::SimpleAtod(word, &attribute.numbers.emplace_back())) {
        return Expected("a number");
      }
    } while (is_list && Take(","));
    if (is_list && !Take("]")) return Expected(", or ]");
    return attribute;
  }

  absl::StatusOr<std::vector<PatternTerm>> Terms(std::string_view separator, std::string_view end) {
    std::vector<PatternTerm> terms;
    do {
      ABSL_ASSIGN_OR_RETURN(terms.emplace_back(), Term());
    } while (Take(separator));
    if (!Take(end)) return Expected(absl::StrCat(separator, " or ", end));
    return terms;
  }

  bool Take(std::string_view mark) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return absl::ConsumePrefix(&rest_, mark);
  }

  std::string_view Word() {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    const auto* end = std::ranges::find_if_not(
        rest_, [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '-'; });
    const std::string_view word(rest_.begin(), end);
    rest_.remove_prefix(word.size());
    return word;
  }

  absl::Status Expected(std::string_view what) const {
    return Error(Reason::kInternal, "the pattern ", Quote(text_), " needs ", what, ", at column ",
                 text_.size() - rest_.size() + 1, ".");
  }

  std::string_view text_;
  std::string_view rest_;
  const PatternScope& scope_;
};

}  // namespace

absl::StatusOr<Pattern> Pattern::Parse(std::string_view text, const PatternScope& scope) {
  ABSL_ASSIGN_OR_RETURN(PatternTerm root, PatternParser(text, scope).Whole());
  return Pattern(std::move(root));
}

}  // namespace onnxmill
