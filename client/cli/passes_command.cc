#include "client/cli/passes_command.h"

#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "client/cli/columns.h"
#include "client/cli/terminal.h"
#include "protocol/chain_validation.h"

namespace onnxmill::cli {
namespace {

constexpr size_t kPageWidth = 100;

std::string FormatList(const v1::Capabilities& capabilities) {
  std::vector<std::vector<std::string>> rows;
  for (const v1::PassInfo& pass : capabilities.passes()) {
    rows.push_back({Printable(pass.name()), Printable(pass.summary())});
  }
  return FormatTable(rows) + "\n`onnxmill passes NAME` shows a pass's options.\n";
}

std::string Usage(const v1::OptionInfo& option) {
  return Printable(absl::StrCat(
      option.key(), "=", absl::StripPrefix(v1::OptionType_Name(option.type()), "OPTION_TYPE_")));
}

std::string Meaning(const v1::OptionInfo& option) {
  std::string text = option.summary();
  if (option.has_default_value()) absl::StrAppend(&text, " Default: ", option.default_value(), ".");
  if (option.required()) text += " Required.";
  if (option.needs_samples()) {
    text += option.choices().empty() ? " Needs samples." : " The others need samples.";
  }
  if (option.repeated()) text += " May be repeated.";
  return Printable(text);
}

std::string FormatPass(const v1::PassInfo& pass) {
  std::string text = Paragraph(absl::StrCat(pass.name(), ": ", pass.summary()));
  if (!pass.details().empty()) text += "\n" + Paragraph(pass.details());
  std::vector<std::vector<std::string>> rows;
  for (const v1::OptionInfo& option : pass.options()) {
    rows.push_back({Usage(option), Meaning(option)});
  }
  return rows.empty() ? text : absl::StrCat(text, "\nOptions:\n", FormatTable(rows, 2));
}

std::string Markdown(std::string_view text) {
  return Paragraph(absl::StrReplaceAll(text, {{"<", "\\<"}, {"__", "\\_\\_"}}), kPageWidth);
}

std::string FormatSection(const v1::PassInfo& pass) {
  std::string text =
      absl::StrCat("\n## ", Printable(pass.name()), "\n\n", Markdown(pass.summary()));
  if (!pass.details().empty()) text += "\n" + Markdown(pass.details());
  if (!pass.options().empty()) text += "\n| Option | Meaning |\n|---|---|\n";
  for (const v1::OptionInfo& option : pass.options()) {
    absl::StrAppend(&text, "| `", Usage(option), "` | ", Meaning(option), " |\n");
  }
  return text;
}

std::string FormatPage(const v1::Capabilities& capabilities) {
  std::string page =
      "# Passes\n\n<!-- Made from the passes' descriptors by `make docs`. -->\n\n"
      "Every pass covers subgraphs and functions unless it says otherwise, and takes no name that "
      "is\n"
      "in use. [The CLI page](cli.md#chains) says how to write a chain.\n\n"
      "| Pass | What it does | Reads weights |\n|---|---|---|\n";
  for (const v1::PassInfo& pass : capabilities.passes()) {
    const std::string name = Printable(pass.name());
    absl::StrAppend(&page, "| [", name, "](#", name, ") | ", Printable(pass.summary()), " | ",
                    pass.reads_weights() ? "yes" : "no", " |\n");
  }
  for (const v1::PassInfo& pass : capabilities.passes()) page += FormatSection(pass);
  return page;
}

}  // namespace

absl::Status RunPasses(const PassesFlags& flags, std::stop_token stop) {
  ABSL_ASSIGN_OR_RETURN(const Connection connection, Connect(flags.connection));
  ABSL_ASSIGN_OR_RETURN(const v1::Capabilities capabilities,
                        connection->GetCapabilities(std::move(stop)));
  std::string text;
  if (flags.name.empty()) {
    ABSL_ASSIGN_OR_RETURN(text, flags.json       ? ToJson(capabilities)
                                : flags.markdown ? FormatPage(capabilities)
                                                 : FormatList(capabilities));
  } else {
    ABSL_ASSIGN_OR_RETURN(const v1::PassInfo* pass, FindPassInfo(flags.name, capabilities));
    ABSL_ASSIGN_OR_RETURN(text, flags.json       ? ToJson(*pass)
                                : flags.markdown ? FormatSection(*pass)
                                                 : FormatPass(*pass));
  }
  return Print(text);
}

}  // namespace onnxmill::cli
