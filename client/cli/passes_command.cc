#include "client/cli/passes_command.h"

#include <iostream>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "client/cli/terminal.h"
#include "proto/chain_validation.h"

namespace onnxmill::cli {
namespace {

constexpr size_t kLineLength = 100;

std::string Paragraph(std::string_view text) {
  const std::string printable = Printable(text);
  std::string result;
  size_t column = 0;
  for (const std::string_view word : absl::StrSplit(printable, ' ')) {
    const bool wraps = column + word.size() >= kLineLength;
    if (column > 0) result += wraps ? '\n' : ' ';
    column = (wraps ? 0 : column + 1) + word.size();
    result += word;
  }
  return result + "\n";
}

std::string FormatList(const v1::Capabilities& capabilities) {
  std::vector<std::vector<std::string>> rows;
  for (const v1::PassInfo& pass : capabilities.passes()) {
    rows.push_back({Printable(pass.name()), Printable(pass.summary())});
  }
  return FormatTable(rows) + "\n`onnxmill passes NAME` shows a pass's options.\n";
}

std::string FormatPass(const v1::PassInfo& pass) {
  std::string text = Paragraph(absl::StrCat(pass.name(), ": ", pass.summary()));
  if (!pass.details().empty()) text += "\n" + Paragraph(pass.details());

  std::vector<std::vector<std::string>> rows;
  for (const v1::OptionInfo& option : pass.options()) {
    const std::string_view type =
        absl::StripPrefix(v1::OptionType_Name(option.type()), "OPTION_TYPE_");
    std::string summary = option.summary();
    if (option.has_default_value())
      absl::StrAppend(&summary, " Default: ", option.default_value(), ".");
    if (option.required()) summary += " Required.";
    if (option.repeated()) summary += " May be repeated.";
    rows.push_back({Printable(absl::StrCat(option.key(), "=", type)), Printable(summary)});
  }
  return rows.empty() ? text : absl::StrCat(text, "\nOptions:\n", FormatTable(rows, "  "));
}

}  // namespace

absl::Status RunPasses(const PassesFlags& flags, std::stop_token stop) {
  ABSL_ASSIGN_OR_RETURN(const auto converter, Connect(flags.connection));
  ABSL_ASSIGN_OR_RETURN(const v1::Capabilities capabilities,
                        converter->GetCapabilities(std::move(stop)));
  std::string text;
  if (flags.name.empty()) {
    ABSL_ASSIGN_OR_RETURN(text, flags.json ? ToJson(capabilities) : FormatList(capabilities));
  } else {
    ABSL_ASSIGN_OR_RETURN(const v1::PassInfo* pass, FindPassInfo(flags.name, capabilities));
    ABSL_ASSIGN_OR_RETURN(text, flags.json ? ToJson(*pass) : FormatPass(*pass));
  }
  std::cout << text;
  return absl::OkStatus();
}

}  // namespace onnxmill::cli
