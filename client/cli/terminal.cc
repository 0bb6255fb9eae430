#include "client/cli/terminal.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <iostream>

#include "base/text.h"
#include "client/cli/flag_names.h"
#include "client/client.h"
#include "files/file.h"
#include "google/protobuf/json/json.h"

namespace onnxmill::cli {
namespace {

std::string Label(std::string_view text, int color) {
  return StderrTakesColor() ? absl::StrCat("\x1b[1;", color, "m", text, "\x1b[0m")
                            : std::string(text);
}

}  // namespace

bool StderrIsTerminal() { return isatty(STDERR_FILENO) == 1; }

bool StderrTakesColor() { return StderrIsTerminal() && std::getenv("NO_COLOR") == nullptr; }

absl::Status Print(std::string_view text) {
  if (!(std::cout << text << std::flush).fail() || errno == EPIPE) return absl::OkStatus();
  return FileError(errno, "write", "stdout");
}

void PrintError(const absl::Status& error) {
  std::cerr << Label("error:", 31) << ' ' << WithFlagNames(error.message()) << '\n';
  if (const std::string id = client::JobIdOf(error); !id.empty()) {
    std::cerr << "The server logged this as job " << id << ".\n";
  }
}

void PrintWarning(std::string_view warning) {
  std::cerr << Label("warning:", 33) << ' ' << WithFlagNames(Printable(warning)) << '\n';
}

absl::StatusOr<std::string> ToJson(const google::protobuf::Message& message) {
  google::protobuf::json::PrintOptions options;
  options.add_whitespace = true;
  options.always_print_fields_with_no_presence = true;
  options.preserve_proto_field_names = true;
  options.unquote_int64_if_possible = true;
  std::string json;
  ABSL_RETURN_IF_ERROR(google::protobuf::json::MessageToJsonString(message, &json, options));
  return json;
}

}  // namespace onnxmill::cli
