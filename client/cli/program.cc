#include "client/cli/program.h"

#include <absl/strings/ascii.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <fstream>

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

}  // namespace

absl::StatusOr<ProgramEnd> RunProgram(std::vector<std::string> words,
                                      const std::filesystem::path& folder,
                                      const std::stop_token& stop) {
  const std::array outputs = {folder / "stdout", folder / "stderr"};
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
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& it) { return it.data(); });
  pid_t child = 0;
  const int error =
      posix_spawn(&child, arguments[0], &actions, &settings, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&settings);
  if (error != 0) return FileError(error, "run", words[0]);
  const std::stop_callback end(stop, [child] { kill(-child, SIGKILL); });
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (stop.stop_requested()) return client::Cancelled();
  return ProgramEnd{status, TailOf(outputs[0]), TailOf(outputs[1])};
}

}  // namespace onnxmill::cli
