#include "client/cli/usage_advice.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "client/cli/local_converter.h"
#include "protocol/chain_validation.h"

namespace onnxmill::cli {
namespace {

// As a shell takes it.
std::string ShellWord(std::string_view text) {
  const std::string word = Shorten(Printable(text), 200);
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("_-./", c);
  };
  return std::ranges::all_of(word, is_plain)
             ? word
             : "'" + absl::StrReplaceAll(word, {{"'", "'\\''"}}) + "'";
}

// `arguments` have the input and the output, in that order. What follows a flag may be its value,
// and a wrong guess would have the user write over the input.
std::string ConvertAdvice(std::span<const std::string> arguments, std::string_view chain) {
  std::vector<std::string> files;
  for (const std::string& argument : arguments) {
    if (argument.starts_with('-')) break;
    files.push_back(ShellWord(argument));
  }
  return absl::StrCat("\nDid you mean: onnxmill convert ", files.empty() ? "IN" : files[0], " -o ",
                      files.size() < 2 ? "OUT" : files[1], " -p ", chain);
}

}  // namespace

std::string ShapeAdvice(std::string_view argument) {
  if (argument.starts_with('-')) argument.remove_prefix(argument.find('=') + 1);
  const size_t colon = argument.rfind(':');
  if (colon == std::string_view::npos || !absl::StrContains(argument.substr(colon), ',') ||
      argument.find_first_not_of("0123456789,-", colon + 1) != std::string_view::npos) {
    return "";
  }
  const std::string sizes = absl::StrReplaceAll(argument.substr(colon), {{",", "x"}});
  return "\nTo fix the shape of an input, give convert -p " +
         ShellWord(absl::StrCat("fix_shapes(input=", argument.substr(0, colon), sizes, ")"));
}

std::string UsageAdvice(std::span<const std::string> arguments,
                        std::span<const std::string> commands) {
  for (const std::string& argument : arguments) {
    if (std::string advice = ShapeAdvice(argument); !advice.empty()) return advice;
  }
  if (arguments.empty() || arguments.front().starts_with('-')) return "";
  const std::string& first = arguments.front();
  if (first == "convert" && arguments.size() == 3 && !arguments[2].starts_with('-')) {
    return ConvertAdvice(arguments.subspan(1), "CHAIN");
  }
  if (std::ranges::count(commands, first) > 0) return "";
  if (absl::EndsWithIgnoreCase(first, ".onnx")) return ConvertAdvice(arguments, "simplify");
  const v1::Capabilities known =
      LocalConverter(0, {}).GetCapabilities({}).value_or(v1::Capabilities());
  if (const std::optional<std::string> pass = PassCalled(first, known);
      pass && pass != "optimize") {
    return ConvertAdvice(arguments.subspan(1), *pass);
  }
  return "\nDid you mean: onnxmill " +
         NearestName(absl::AsciiStrToLower(first), commands).value_or("");
}

}  // namespace onnxmill::cli
