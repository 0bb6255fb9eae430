#include "engine/analysis/equation.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace onnxmill {
namespace {

// The last `count` axes of the longest ellipsis. Their labels lie below the letters.
std::string EllipsisLabels(size_t count) {
  std::string labels(count, '\0');
  std::iota(labels.rbegin(), labels.rend(), '\1');
  return labels;
}

// `term` with `ellipsis` axes for its "...", if it has one.
std::optional<std::string> LabelsOf(std::string_view term, size_t ellipsis) {
  const size_t place = term.find("...");
  std::string labels(term);
  if (place != std::string::npos) labels.erase(place, 3);
  if (!std::ranges::all_of(labels, absl::ascii_isalpha)) return std::nullopt;
  return place != std::string::npos ? labels.insert(place, EllipsisLabels(ellipsis)) : labels;
}

}  // namespace

std::optional<Equation> EquationOf(const Node& einsum, const Analysis& analysis) {
  const std::string text = absl::StrReplaceAll(einsum.String("equation", ""), {{" ", ""}});
  const std::vector<std::string> sides = absl::StrSplit(text, absl::MaxSplits("->", 1));
  const std::vector<std::string> terms = absl::StrSplit(sides.front(), ',');
  if (terms.size() != einsum.inputs().size()) return std::nullopt;
  Equation equation;
  std::string all;
  int64_t longest = 0;
  for (size_t i = 0; i < terms.size(); ++i) {
    const bool is_open = absl::StrContains(terms[i], "...");
    const int64_t letters = std::ssize(terms[i]) - (is_open ? 3 : 0);
    const int64_t rank = analysis.Of(einsum.inputs()[i]).rank().value_or(is_open ? -1 : letters);
    if (rank < letters || rank > kMaxDims) return std::nullopt;
    const std::optional<std::string> labels = LabelsOf(terms[i], rank - letters);
    if (!labels || std::ssize(*labels) != rank) return std::nullopt;
    all += equation.inputs.emplace_back(*labels);
    longest = std::max(longest, rank - letters);
  }
  std::string once;
  std::ranges::copy_if(all, std::back_inserter(once), [&](char it) {
    return absl::ascii_isalpha(it) && std::ranges::count(all, it) == 1;
  });
  std::ranges::sort(once);
  if (sides.size() == 1 && absl::AsciiStrToLower(once) != once &&
      absl::AsciiStrToUpper(once) != once) {
    return std::nullopt;
  }
  const std::optional<std::string> output =
      LabelsOf(sides.size() > 1 ? sides[1] : "..." + once, longest);
  if (!output || std::ranges::any_of(*output, [&](char it) {
        return !absl::StrContains(all, it) || std::ranges::count(*output, it) > 1;
      })) {
    return std::nullopt;
  }
  equation.output = *output;
  return equation;
}

}  // namespace onnxmill
