// Turns names that a model or a client chose into text that is safe to show or log.

#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace onnxmill {

bool IsUtf8(std::string_view text);

// One line of valid UTF-8: control characters and stray bytes become \xNN.
std::string Printable(std::string_view text);

// At most `max_bytes` of valid UTF-8 `text`, with "..." in place of the middle.
std::string Shorten(std::string_view text, size_t max_bytes);

// A name for a message: printable, of bounded length, in double quotes.
std::string Quote(std::string_view name);

// "1 file", "2 files".
std::string Plural(size_t count, std::string_view noun);

// The first few names, quoted, then how many more there are.
std::string QuoteList(std::span<const std::string> names, size_t shown = 8);

// Whether `name` is `pattern`, in which * stands for any text.
bool MatchesPattern(std::string_view pattern, std::string_view name);

// The candidate that `typed` is most likely a slip for, if there is any candidate.
std::optional<std::string> NearestName(std::string_view typed,
                                       std::span<const std::string> candidates);

}  // namespace onnxmill
