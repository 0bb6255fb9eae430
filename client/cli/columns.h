// Lays printable text out for a terminal. No word is broken, so that a name can be copied.

#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace onnxmill::cli {

inline constexpr size_t kTerminalWidth = 80;

using Rows = std::vector<std::vector<std::string>>;

// At least one line. Only a line of one word is longer than `width`.
std::vector<std::string> Wrap(std::string_view text, size_t width);

// Any text as printable lines, each with its end.
std::string Paragraph(std::string_view text, size_t width = kTerminalWidth);

// Columns two spaces apart. Where they would pass kTerminalWidth, the widest are wrapped, and after
// a word that is too long for its column, the row goes on in the next line.
std::string FormatTable(const Rows& rows, size_t indent = 0);

// The lines above what is said of one model of a folder.
std::string Heading(std::string_view model);

}  // namespace onnxmill::cli
