#include "client/cli/columns.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "utf8proc.h"

namespace onnxmill::cli {
namespace {

constexpr size_t kGap = 2;

// In a terminal's columns, of which a Chinese character takes two and an accent none.
size_t WidthOf(std::string_view text) {
  size_t width = 0;
  while (!text.empty()) {
    utf8proc_int32_t character = 0;
    const utf8proc_ssize_t bytes = utf8proc_iterate(
        reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &character);
    width += bytes > 0 ? utf8proc_charwidth(character) : 1;
    text.remove_prefix(std::max<utf8proc_ssize_t>(bytes, 1));
  }
  return width;
}

std::vector<size_t> ColumnWidths(const Rows& rows, size_t room) {
  std::vector<size_t> widths;
  std::vector<size_t> longest_words;
  std::vector<size_t> below_heading;
  for (const std::vector<std::string>& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    longest_words.resize(widths.size());
    below_heading.resize(widths.size());
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::min(room, std::max(widths[i], WidthOf(row[i])));
      if (&row != &rows.front()) below_heading[i] = std::max(below_heading[i], WidthOf(row[i]));
      for (const std::string_view word : absl::StrSplit(row[i], ' ')) {
        longest_words[i] = std::max(longest_words[i], WidthOf(word));
      }
    }
  }
  // Text is easier to read with a few long names overhanging than in a very narrow column.
  constexpr size_t kComfortable = 24;
  const auto shrink = [&](auto least) {
    while (std::reduce(widths.begin(), widths.end(), kGap * widths.size()) > room + kGap) {
      size_t* widest = nullptr;
      for (size_t i = 0; i < widths.size(); ++i) {
        if (widths[i] > least(i) && (widest == nullptr || widths[i] > *widest)) widest = &widths[i];
      }
      if (widest == nullptr) return;
      --*widest;
    }
  };
  shrink([&](size_t i) { return std::max(longest_words[i], kComfortable); });
  shrink([&](size_t /*column*/) { return kComfortable; });
  shrink([&](size_t i) {
    return std::min(std::max(longest_words[i], below_heading[i]), kComfortable);
  });
  shrink([&](size_t i) { return std::min(longest_words[i], kComfortable); });
  shrink([](size_t /*column*/) { return size_t{1}; });
  return widths;
}

std::vector<std::string> LinesOf(const std::vector<std::string>& row,
                                 const std::vector<size_t>& widths, size_t indent) {
  std::vector<std::string> lines(1);
  size_t top = 0;
  for (size_t i = 0, start = indent; i < row.size(); start += widths[i++] + kGap) {
    if (row[i].empty()) continue;
    bool overhangs = false;
    size_t line = top;
    const std::vector<std::string> pieces = Wrap(row[i], widths[i]);
    for (const std::string& piece : pieces) {
      const size_t width = WidthOf(piece);
      overhangs |= width > widths[i];
      // A word that would pass the edge moves left, in the first line that has room for that.
      const size_t column = std::min(start, kTerminalWidth - std::min(width, kTerminalWidth));
      while (line < lines.size() && !lines[line].empty() && WidthOf(lines[line]) + kGap > column) {
        ++line;
      }
      // Once a cell has moved down, the rest of the row follows it.
      if (&piece == &pieces.front()) top = line;
      lines.resize(std::max(lines.size(), line + 1));
      absl::StrAppend(&lines[line], std::string(column - WidthOf(lines[line]), ' '), piece);
      ++line;
    }
    if (overhangs) top = line - 1;
  }
  return lines;
}

}  // namespace

std::vector<std::string> Wrap(std::string_view text, size_t width) {
  std::vector<std::string> lines;
  size_t used = 0;
  for (const std::string_view word : absl::StrSplit(text, ' ')) {
    if (lines.empty() || (used > 0 && used + 1 + WidthOf(word) > width)) {
      lines.emplace_back(word);
      used = WidthOf(word);
    } else {
      absl::StrAppend(&lines.back(), " ", word);
      used += 1 + WidthOf(word);
    }
  }
  return lines;
}

std::string Paragraph(std::string_view text, size_t width) {
  return absl::StrJoin(Wrap(Printable(text), width), "\n") + "\n";
}

std::string FormatTable(const Rows& rows, size_t indent) {
  const std::vector<size_t> widths = ColumnWidths(rows, kTerminalWidth - indent);
  std::string table;
  for (const std::vector<std::string>& row : rows) {
    for (const std::string& line : LinesOf(row, widths, indent)) {
      absl::StrAppend(&table, absl::StripTrailingAsciiWhitespace(line), "\n");
    }
  }
  return table;
}

std::string Heading(std::string_view model) { return "== " + Printable(model) + "\n\n"; }

}  // namespace onnxmill::cli
