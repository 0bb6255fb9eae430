#include "tests/e2e/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <fstream>
#include <stdexcept>
#include <thread>

#include "absl/strings/str_split.h"
#include "google/protobuf/json/json.h"
#include "tests/support/paths.h"

namespace onnxmill {

bool Eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

void PrintTo(const Exit& exit, std::ostream* out) {
  *out << "exit " << exit.code << "\nstdout: " << exit.out << "\nstderr: " << exit.err;
}

Process::Process(const std::vector<std::string>& command, const std::string& setup) {
  std::vector<std::string> words = {"setpriv",
                                    "--pdeathsig",
                                    "KILL",
                                    "bash",
                                    "-c",
                                    setup + R"( && exec "$0" "$@")",
                                    ProgramFolder() / command.front()};
  words.insert(words.end(), command.begin() + 1, command.end());
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, 1, files_.Write("out", "").c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&actions, 2, files_.Write("err", "").c_str(), O_WRONLY, 0);
  const int error = posix_spawnp(&pid_, "setpriv", &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::runtime_error("cannot start " + command.front());
}

Process::~Process() {
  if (status_) return;
  Signal(SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Process::Signal(int signal) const { kill(pid_, signal); }

Exit Process::Wait() {
  if (!status_) waitpid(pid_, &status_.emplace(), 0);
  return {WIFEXITED(*status_) ? WEXITSTATUS(*status_) : 128 + WTERMSIG(*status_),
          files_.Read("out"), err()};
}

std::vector<pid_t> Process::children(const std::string& program) const {
  std::vector<pid_t> found;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error), end; entry != end;
       entry.increment(error)) {
    pid_t pid = 0;
    pid_t parent = 0;
    std::string name;
    std::string state;
    std::ifstream(entry->path() / "stat") >> pid >> name >> state >> parent;
    if (parent == pid_ && name == "(" + program + ")" && state != "Z") found.push_back(pid);
  }
  return found;
}

Server::Server(const std::filesystem::path& scratch, const std::vector<std::string>& flags,
               const std::string& setup)
    : process_(
          [&] {
            std::vector<std::string> command = {"onnxmill-server", "--scratch-dir", scratch};
            command.insert(command.end(), flags.begin(), flags.end());
            return command;
          }(),
          "export ONNXMILL_LISTEN=127.0.0.1:0 ONNXMILL_WORKERS=1 ONNXMILL_QUICK_WORKER_MEMORY=0 "
          "ONNXMILL_MAX_SLOW_TRANSFERS=0 && " +
              setup) {
  if (Eventually([&] { return !Log().empty(); })) start_ = Log().front();
  if (address().empty()) throw std::runtime_error("the server did not start: " + process_.err());
}

std::vector<log::v1::Entry> Server::Log() const {
  std::vector<std::string> lines = absl::StrSplit(process_.err(), '\n');
  lines.pop_back();  // Empty, or still being written.
  std::vector<log::v1::Entry> entries;
  for (const std::string& line : lines) {
    if (!google::protobuf::json::JsonStringToMessage(line, &entries.emplace_back()).ok()) {
      throw std::runtime_error("the log is not JSON: " + process_.err());
    }
  }
  return entries;
}

std::string Shell(const std::string& script) {
  const Exit exit = Process({"unused"}, "(set -e; " + script + "); exit; true").Wait();
  if (exit.code != 0) throw std::runtime_error(script + " failed: " + exit.err);
  return exit.out;
}

}  // namespace onnxmill
