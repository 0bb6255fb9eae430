#include "server/tokens.h"

#include "protocol/access.h"
#include "tests/support/status.h"

namespace onnxmill {
namespace {

TEST(Tokens, AFileIsReadAsEditorsSaveIt) {
  EXPECT_THAT(Must(ParseTokens("\xEF\xBB\xBFone\r\n\n# old\n  two \t", "f")),
              ::testing::ElementsAre("one", "two"));
  const absl::Status error = ParseTokens("ok\nsecret words", "f").status();
  EXPECT_THAT(error, Fails(Reason::kBadUsage, "line 2 of f"));
  EXPECT_THAT(error.message(), ::testing::Not(::testing::HasSubstr("secret")));
}

TEST(Tokens, OnlyAWholeTokenGetsIn) {
  const std::vector<std::string> tokens = {"one", "two"};
  for (const char* good : {"Bearer one", "bearer  two "}) {
    EXPECT_EQ(Authenticate(good, tokens), absl::OkStatus());
  }
  for (const char* bad : {"", "one", "Bearer ", "Bearer on", "Bearer ones", "Bearer ONE"}) {
    EXPECT_THAT(Authenticate(bad, tokens), Fails(Reason::kUnauthenticated, "")) << bad;
  }
}

TEST(Tokens, LoopbackIsOnlyWhatCannotLeaveTheMachine) {
  for (const char* address :
       {"localhost:1", "LocalHost:1", "127.9.0.1:1", "[::1]:1", "dns:///localhost:1", "unix:/s"}) {
    EXPECT_TRUE(IsLoopback(address)) << address;
  }
  for (const char* address : {"0.0.0.0:1", "[::]:1", "127.0.0.1.example:1", "localhost.example:1",
                              "ipv4:127.0.0.1:1,192.0.2.1:1", "dns://192.0.2.1/localhost:1", ""}) {
    EXPECT_FALSE(IsLoopback(address)) << address;
  }
}

}  // namespace
}  // namespace onnxmill
