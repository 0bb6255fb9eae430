#include <arpa/inet.h>
#include <sys/socket.h>

#include "absl/strings/str_split.h"
#include "client/client.h"
#include "files/file.h"
#include "tests/e2e/fixture.h"
#include "tests/support/paths.h"

namespace onnxmill {
namespace {

class ConfinementTest : public EndToEndTest {
 protected:
  // What the stand-in worker manages to do, beside a listener and a process that are the test's.
  static std::vector<std::string> WhatWorks(std::vector<std::string> command) {
    const Sandbox folder;
    folder.Write("input", "model");
    folder.Write("secret", "token");
    folder.Folder("job");
    const Descriptor listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    auto* name = reinterpret_cast<sockaddr*>(&address);
    EXPECT_EQ(bind(listener.get(), name, size), 0);
    EXPECT_EQ(listen(listener.get(), 1), 0);
    EXPECT_EQ(getsockname(listener.get(), name, &size), 0);
    const Process neighbour({"/bin/sleep", "600"});
    command.insert(command.end(), {folder.path(), std::to_string(ntohs(address.sin_port)),
                                   std::to_string(neighbour.pid())});
    const Exit exit = Process(command).Wait();
    EXPECT_THAT(exit, Succeeds());
    return absl::StrSplit(exit.out, '\n', absl::SkipEmpty());
  }

  const std::string stand_in_ = ProgramFolder() / "../tests/prying-worker";
  const std::string without_landlock_ = ProgramFolder() / "../tests/without-landlock";
};

TEST_F(ConfinementTest, AWorkerReachesOnlyItsJob) {
  const v1::Sandbox kernel =
      Must(client::Client({.address = server_->address()}).GetCapabilities({})).sandbox();
  if (kernel.landlock_abi() == 0 || !kernel.seccomp()) GTEST_SKIP() << "The kernel lacks a part.";
  // Yama may forbid tracing already.
  EXPECT_THAT(WhatWorks({stand_in_, "free"}), ::testing::SizeIs(::testing::Ge(20)));
  EXPECT_THAT(WhatWorks({stand_in_, "confined"}),
              ::testing::ElementsAre("own: read the input", "own: write an output", "own: fork"));
  StartServer({"--require-sandbox"});
}

TEST_F(ConfinementTest, WithoutLandlockTheRestStillHolds) {
  const std::vector<std::string> works = WhatWorks({without_landlock_, stand_in_, "confined"});
  EXPECT_THAT(works, ::testing::Contains("read a file"));
  EXPECT_THAT(works, ::testing::Each(::testing::Not(
                         ::testing::AnyOf("connect", "run a program", "signal", "trace"))));
}

TEST_F(ConfinementTest, WithoutLandlockTheServerWarnsOrRefusesToStart) {
  std::vector<std::string> command = {without_landlock_, ProgramFolder() / "onnxmill-server",
                                      "--listen=127.0.0.1:0", "--scratch-dir",
                                      sandbox_.Folder("s")};
  command.insert(command.end(), {"--token-file", sandbox_.Write("tokens", "secret")});
  EXPECT_THAT(Process(command).Wait(), ExitsWith(2, "--require-sandbox=false"));
  command.emplace_back("--require-sandbox=false");
  Process server(command);
  ASSERT_TRUE(Eventually([&] { return server.err().find("listening") != std::string::npos; }));
  server.Signal(SIGTERM);
  EXPECT_THAT(server.Wait(), ExitsWith(0, "no Landlock"));
  command.resize(command.size() - 3);
  command.emplace_back("--require-sandbox");
  EXPECT_THAT(Process(command).Wait(), ExitsWith(2, "no Landlock"));
}

TEST_F(ConfinementTest, EveryThreadOfARealWorkerIsConfined) {
  Save(MatMulChain(1, 2));
  ASSERT_THAT(Process(Command(true, {"-p", "check"})).Wait(), Succeeds());
  // The one that checks options stays, and so can be looked at.
  const std::vector<pid_t> workers = server_->process().children("onnxmill-check");
  ASSERT_THAT(workers, ::testing::SizeIs(1));
  const auto filters = [](pid_t pid) {
    return Shell(absl::StrCat("grep -h Seccomp_filters /proc/", pid, "/task/*/status | uniq"));
  };
  EXPECT_EQ(std::ranges::count(filters(workers.front()), '\n'), 1);
  EXPECT_NE(filters(workers.front()), filters(server_->process().pid()));
}

TEST_F(EndToEndTest, OptionValuesAreCheckedBeforeTheUpload) {
  Save(MatMulChain(1, 2));
  for (const char* chain : {"quantize_weights(block_size=-1)", "fix_shapes(dim=batch)", "extract",
                            "rename(from=a, to='')", "set_ir_version(version=99)",
                            "simplify(max_rounds=0)", "set_metadata(key=a)"}) {
    EXPECT_EQ(Process(Command(true, {"-p", chain})).Wait().code, 2) << chain;
  }
  ASSERT_TRUE(JobEndsWith("BAD_OPTION", 7));
  EXPECT_EQ(std::ranges::count(server_->Log(), "accepted", &log::v1::Entry::event), 0);
}

}  // namespace
}  // namespace onnxmill
