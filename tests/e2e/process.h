// Runs the real programs.

#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "onnxmill/log/v1/log.pb.h"
#include "tests/support/sandbox.h"

namespace onnxmill {

// Waits up to a minute for something that is bound to happen.
bool Eventually(const std::function<bool()>& condition);

struct Exit {
  int code;  // 128 plus the signal, if that ended it.
  std::string out;
  std::string err;
};

void PrintTo(const Exit& exit, std::ostream* out);

MATCHER(Succeeds, "") { return arg.code == 0; }
MATCHER_P2(ExitsWith, code, text, "") {
  return arg.code == code && arg.err.find(text) != std::string::npos;
}

// A program from build/bin. It is killed if it outlives this object, or the thread that made it, as
// when a test crashes.
class Process {
 public:
  // `setup` is run by bash first, for limits such as "ulimit -n 100".
  explicit Process(const std::vector<std::string>& command, const std::string& setup = ":");
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  void Signal(int signal) const;
  Exit Wait();
  std::string err() const { return files_.Read("err"); }
  pid_t pid() const { return pid_; }
  std::vector<pid_t> children(const std::string& program = "onnxmill-worker") const;

 private:
  Sandbox files_;
  pid_t pid_ = 0;
  std::optional<int> status_;
};

// An onnxmill-server on a free loopback port, with one worker, no quick one, and no places for slow
// transfers. Flags override those.
class Server {
 public:
  Server(const std::filesystem::path& scratch, const std::vector<std::string>& flags,
         const std::string& setup);

  const std::string& address() const { return start_.address(); }
  const log::v1::Entry& start() const { return start_; }
  Process& process() { return process_; }
  // Ends the test if a line is not JSON.
  std::vector<log::v1::Entry> Log() const;

 private:
  Process process_;
  log::v1::Entry start_;
};

// What bash prints for `script`. Ends the test if it fails.
std::string Shell(const std::string& script);

}  // namespace onnxmill
