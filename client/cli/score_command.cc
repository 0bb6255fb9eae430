#include "client/cli/score_command.h"

#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>
#include <sys/wait.h>

#include <cmath>
#include <string>

#include "base/error.h"
#include "base/text.h"
#include "client/cli/program.h"

namespace onnxmill::cli {
namespace {

// The path is the script's one argument, so no character of it means anything to the shell.
absl::StatusOr<std::string> ScriptOf(std::string_view command) {
  constexpr std::string_view kPath = "\"$1\"";
  std::string script;
  bool has_path = false;
  for (char quote = 0; !command.empty();) {
    const bool is_a_word =
        quote == 0 && (script.empty() || script.back() != '\\') &&
        (absl::ConsumePrefix(&command, "{}") || absl::ConsumePrefix(&command, "'{}'") ||
         absl::ConsumePrefix(&command, "\"{}\""));
    if (is_a_word) {
      script += kPath;
      has_path = true;
      continue;
    }
    if (command.starts_with("{}")) {
      return Error(Reason::kBadUsage,
                   "--score has {} inside quotes, where a path cannot stand safely.\nMake it an "
                   "argument of its own, as in: python eval.py {}");
    }
    const char next = command.front();
    const bool is_escaped = quote != '\'' && script.ends_with('\\');
    if (!is_escaped && (quote == 0 ? next == '"' || next == '\'' : next == quote)) {
      quote = quote == 0 ? next : '\0';
    }
    script += next;
    command.remove_prefix(1);
  }
  return has_path ? script : absl::StrCat(script, " ", kPath);
}

}  // namespace

absl::StatusOr<double> RunScoreCommand(std::string_view command, const std::filesystem::path& model,
                                       const std::filesystem::path& folder,
                                       const std::stop_token& stop) {
  ABSL_ASSIGN_OR_RETURN(const std::string script, ScriptOf(command));
  ABSL_ASSIGN_OR_RETURN(const ProgramEnd end,
                        RunProgram({"/bin/sh", "-c", script, "/bin/sh", model}, folder, stop));
  const int status = end.status;
  const std::string& printed = end.printed;
  std::string_view word = printed;
  word.remove_prefix(word.find_last_of(" \t\r\n=:") + 1);
  double score = 0;
  if (status == 0 && absl::SimpleAtod(absl::StripSuffix(word, "%"), &score) &&
      std::isfinite(score)) {
    return score;
  }
  const std::string failure = WIFSIGNALED(status)
                                  ? absl::StrCat("was killed by signal ", WTERMSIG(status))
                                  : absl::StrCat("exited with ", WEXITSTATUS(status));
  return Error(Reason::kCheckFailed, "the command of --score ",
               status != 0 ? failure : "did not end its output with a number", " for ",
               Quote(model.native()), ". It printed:\n", printed, printed.empty() ? "" : "\n",
               end.complained);
}

}  // namespace onnxmill::cli
