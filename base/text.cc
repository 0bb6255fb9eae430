#include "base/text.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "utf8_validity.h"

namespace onnxmill {
namespace {

constexpr size_t kMaxQuotedBytes = 200;

bool IsContinuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

// The length of the character at the start of valid `text` if a terminal would act on it, or 0.
size_t ControlLength(std::string_view text) {
  const auto within = [&](std::string_view first, std::string_view last) {
    const std::string_view start = text.substr(0, first.size());
    return first <= start && start <= last;
  };
  if (absl::ascii_iscntrl(text[0])) return 1;
  if (within("\xC2\x80", "\xC2\x9F")) return 2;
  // U+2028 to U+202E and U+2066 to U+2069 break lines or reorder them.
  if (text.starts_with("\xE2\x80") && text[2] >= '\xA8' && text[2] <= '\xAE') return 3;
  if (text.starts_with("\xE2\x81") && text[2] >= '\xA6' && text[2] <= '\xA9') return 3;
  return 0;
}

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

bool IsUtf8(std::string_view text) { return utf8_range::IsStructurallyValid(text); }

std::string Printable(std::string_view text) {
  std::string result;
  size_t valid = 0;  // How much of what is left is known to be UTF-8.
  while (!text.empty()) {
    if (valid == 0) valid = utf8_range::SpanStructurallyValid(text);
    const size_t escaped = valid == 0 ? 1 : ControlLength(text);
    for (const unsigned char byte : text.substr(0, escaped)) {
      absl::StrAppendFormat(&result, "\\x%02x", byte);
    }
    if (escaped == 0) result += text[0];
    const size_t taken = std::max<size_t>(escaped, 1);
    text.remove_prefix(taken);
    valid -= std::min(valid, taken);
  }
  return result;
}

std::string Shorten(std::string_view text, size_t max_bytes) {
  if (text.size() <= max_bytes) return std::string(text);
  const size_t half = (max_bytes - 3) / 2;
  size_t head = half;
  size_t tail = text.size() - half;
  while (head > 0 && IsContinuation(text[head])) --head;
  while (tail < text.size() && IsContinuation(text[tail])) ++tail;
  return absl::StrCat(text.substr(0, head), "...", text.substr(tail));
}

std::string Quote(std::string_view name) {
  const std::string escaped = absl::StrReplaceAll(name, {{"\"", "\\\""}});
  return absl::StrCat("\"", Shorten(Printable(escaped), kMaxQuotedBytes), "\"");
}

std::string Plural(size_t count, std::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string QuoteList(std::span<const std::string> names, size_t shown) {
  if (names.empty()) return "none";
  std::string list;
  for (const std::string& name : names.first(std::min(shown, names.size()))) {
    absl::StrAppend(&list, list.empty() ? "" : ", ", Quote(name));
  }
  if (names.size() > shown) absl::StrAppend(&list, " and ", names.size() - shown, " more");
  return list;
}

bool MatchesPattern(std::string_view pattern, std::string_view name) {
  const std::vector<std::string_view> pieces = absl::StrSplit(pattern, '*');
  if (pieces.size() == 1) return name == pattern;
  if (!absl::ConsumePrefix(&name, pieces.front()) || !absl::ConsumeSuffix(&name, pieces.back())) {
    return false;
  }
  for (const std::string_view piece : std::span(pieces).subspan(1, pieces.size() - 2)) {
    const size_t found = name.find(piece);
    if (found == std::string_view::npos) return false;
    name.remove_prefix(found + piece.size());
  }
  return true;
}

std::optional<std::string> NearestName(std::string_view typed,
                                       std::span<const std::string> candidates) {
  if (candidates.empty()) return std::nullopt;
  typed = typed.substr(0, kMaxQuotedBytes);
  return *std::ranges::min_element(candidates, {}, [&](const std::string& candidate) {
    return std::pair(!absl::StrContains(candidate, typed), EditDistance(typed, candidate));
  });
}

}  // namespace onnxmill
