#include "client/cli/html.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "base/text.h"
#include "client/cli/flag_names.h"

namespace onnxmill::cli {

std::string Escaped(std::string_view text) {
  return absl::StrReplaceAll(Printable(text),
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

std::string Element(std::string_view tag, std::string_view text) {
  return absl::StrCat("<", tag, ">", Escaped(text), "</", tag, ">");
}

std::string Paragraphs(std::string_view message) {
  std::string html;
  for (const std::string_view line : absl::StrSplit(message, '\n', absl::SkipEmpty())) {
    html += Element("p", WithFlagNames(line));
  }
  return html;
}

std::string Table(const Rows& rows) {
  if (rows.size() < 2) return "";
  std::string html = "<table>";
  for (const std::vector<std::string>& row : rows) {
    html += "<tr>";
    for (const std::string& cell : row) html += Element(&row == &rows.front() ? "th" : "td", cell);
    html += "</tr>\n";
  }
  return html + "</table>";
}

std::string HtmlSection(std::string_view title, std::string_view html) {
  return html.empty() ? "" : absl::StrCat("<section>", Element("h2", title), html, "</section>\n");
}

}  // namespace onnxmill::cli
