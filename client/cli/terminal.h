// What the CLI says on stderr, and how it writes JSON.

#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "google/protobuf/message.h"

namespace onnxmill::cli {

bool StderrIsTerminal();
// On a terminal, unless NO_COLOR is set.
bool StderrTakesColor();

// Writes a command's result to stdout. A reader that has seen enough, as `head` has, is no error.
absl::Status Print(std::string_view text);

void PrintError(const absl::Status& error);
void PrintWarning(std::string_view warning);

// With the field names of the .proto file, and every field that has no presence of its own.
absl::StatusOr<std::string> ToJson(const google::protobuf::Message& message);

}  // namespace onnxmill::cli
