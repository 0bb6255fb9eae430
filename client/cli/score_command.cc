#include "client/cli/score_command.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <csignal>
#include <fstream>
#include <string>

#include "base/error.h"
#include "base/text.h"
#include "client/converter.h"
#include "files/file.h"

namespace onnxmill::cli {
namespace {

std::string TailOf(const std::filesystem::path& path) {
  constexpr std::streamoff kShownBytes = 600;
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  file.seekg(std::max<std::streamoff>(file.tellg() - kShownBytes, 0));
  const std::string tail(std::istreambuf_iterator<char>(file), {});
  return std::string(absl::StripAsciiWhitespace(tail));
}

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

// Its status, as waitpid gives it.
absl::StatusOr<int> RunShell(std::string script, std::string argument,
                             const std::array<std::filesystem::path, 2>& outputs,
                             const std::stop_token& stop) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  for (int fd = STDOUT_FILENO; const std::filesystem::path& path : outputs) {
    posix_spawn_file_actions_addopen(&actions, fd++, path.c_str(), O_WRONLY | O_CREAT | O_TRUNC,
                                     0600);
  }
  // It must not inherit the signals that this process blocks or ignores.
  posix_spawnattr_t settings;
  posix_spawnattr_init(&settings);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&settings, &signals);
  sigaddset(&signals, SIGPIPE);
  posix_spawnattr_setsigdefault(&settings, &signals);
  posix_spawnattr_setflags(&settings,
                           POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);
  std::string shell = "/bin/sh";
  std::string flag = "-c";
  const std::array<char*, 6> words = {shell.data(), flag.data(),     script.data(),
                                      shell.data(), argument.data(), nullptr};
  pid_t child = 0;
  const int error = posix_spawn(&child, shell.c_str(), &actions, &settings, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&settings);
  if (error != 0) return FileError(error, "run", shell);
  const std::stop_callback end(stop, [child] { kill(-child, SIGKILL); });
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

}  // namespace

absl::StatusOr<double> RunScoreCommand(std::string_view command, const std::filesystem::path& model,
                                       const std::filesystem::path& folder,
                                       const std::stop_token& stop) {
  ABSL_ASSIGN_OR_RETURN(const std::string script, ScriptOf(command));
  const std::array outputs = {folder / "stdout", folder / "stderr"};
  ABSL_ASSIGN_OR_RETURN(const int status, RunShell(script, model.native(), outputs, stop));
  if (stop.stop_requested()) return client::Cancelled();

  const std::string printed = TailOf(outputs[0]);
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
               TailOf(outputs[1]));
}

}  // namespace onnxmill::cli
