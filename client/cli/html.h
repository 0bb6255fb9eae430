// The few elements that the report's page is made of. All take text, unless they say otherwise.

#pragma once

#include <string>
#include <string_view>

#include "client/cli/columns.h"

namespace onnxmill::cli {

std::string Escaped(std::string_view text);
std::string Element(std::string_view tag, std::string_view text);
std::string Paragraphs(std::string_view message);
// Empty if it has no rows but its heading.
std::string Table(const Rows& rows);
// Empty without any `html`.
std::string HtmlSection(std::string_view title, std::string_view html);

}  // namespace onnxmill::cli
