#pragma once

#include <algorithm>
#include <csignal>
#include <memory>
#include <string>
#include <vector>

#include "tests/e2e/process.h"     // IWYU pragma: export
#include "tests/support/protos.h"  // IWYU pragma: export
#include "tests/support/status.h"  // IWYU pragma: export

namespace onnxmill {

// A server, and the folders in/, out/ and scratch/. However a test ends, the server must have
// cleared its scratch folder and must still serve.
class EndToEndTest : public ::testing::Test {
 protected:
  void SetUp() override { StartServer(); }

  void TearDown() override {
    if (server_ == nullptr) return;
    EXPECT_TRUE(Eventually([&] { return sandbox_.List("scratch").empty(); }));
    ThawWorker();
    const auto probe = sandbox_.Write("probe.onnx", MatMulChain(1, 2).SerializeAsString());
    std::vector<std::string> command = {"onnxmill", "convert",         probe, "-o", probe,
                                        "--server", server_->address()};
    command.insert(command.end(), access_flags_.begin(), access_flags_.end());
    EXPECT_THAT(Process(command).Wait(), Succeeds());
    server_->process().Signal(SIGTERM);
    EXPECT_THAT(server_->process().Wait(), Succeeds());
  }

  void StartServer(const std::vector<std::string>& flags = {}, const std::string& setup = ":") {
    server_ = std::make_unique<Server>(sandbox_ / "scratch", flags, setup);
  }

  std::string input() const { return sandbox_ / "in/model.onnx"; }
  std::string output() const { return sandbox_.Folder("out") / "model.onnx"; }
  void Save(const onnx::ModelProto& model) {
    sandbox_.Write("in/model.onnx", model.SerializeAsString());
  }

  // `onnxmill convert` from input() to output().
  std::vector<std::string> Command(bool remote, const std::vector<std::string>& flags = {}) const {
    std::vector<std::string> command = {"onnxmill", "convert", input(), "-o", output()};
    command.insert(command.end(), flags.begin(), flags.end());
    if (remote) command.insert(command.end(), {"--server", server_->address()});
    return command;
  }

  // Stops the server's idle worker, so that the next job hangs until the test says otherwise.
  pid_t FreezeWorker() {
    std::vector<pid_t> workers;
    if (!Eventually([&] { return !(workers = server_->process().children()).empty(); })) {
      throw std::runtime_error("the server has no worker");
    }
    frozen_ = workers.front();
    kill(frozen_, SIGSTOP);
    return frozen_;
  }

  // For a job that may have ended before it got to the frozen worker.
  void ThawWorker() const {
    if (std::ranges::count(server_->process().children(), frozen_) > 0) kill(frozen_, SIGCONT);
  }

  // Waits for `count` jobs to have been logged with this outcome.
  bool JobEndsWith(const std::string& outcome, int count = 1) {
    return Eventually([&] {
      return std::ranges::count(server_->Log(), outcome, &log::v1::Entry::outcome) >= count;
    });
  }

  bool JobHasBegun() {
    return Eventually([&] { return !sandbox_.List("scratch").empty(); });
  }

  Sandbox sandbox_;
  std::unique_ptr<Server> server_;
  std::vector<std::string> access_flags_;  // What a client needs to get in.

 private:
  pid_t frozen_ = 0;
};

}  // namespace onnxmill
