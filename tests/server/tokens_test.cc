#include "server/tokens.h"

#include "protocol/access.h"
#include "tests/support/status.h"

namespace onnxmill {
namespace {

using ::testing::FieldsAre;

TEST(Tokens, AFileIsReadAsEditorsSaveIt) {
  EXPECT_THAT(Must(ParseTokens("\xEF\xBB\xBFone\r\n\n# old\n  two \t", "f")),
              ::testing::ElementsAre("one", "two"));
  const absl::Status error = ParseTokens("ok\nsecret words", "f").status();
  EXPECT_THAT(error, Fails(Reason::kBadUsage, "line 2 of f"));
  EXPECT_THAT(error.message(), ::testing::Not(::testing::HasSubstr("secret")));
}

TEST(Tokens, MayHaveNamesAndABadLineCostsNoOther) {
  const TokenList list = Must(ParseTokenList("a:b\nci:\t one\nteam a: two\nweb:\nml: c:", "f"));
  EXPECT_THAT(list.tokens, ::testing::ElementsAre(FieldsAre("", "a:b"), FieldsAre("ci", "one"),
                                                  FieldsAre("ml", "c:")));
  EXPECT_THAT(list.bad_line, Fails(Reason::kBadUsage, "line 3 of f"));
}

TEST(Tokens, OnlyAWholeTokenGetsIn) {
  const std::vector<Token> tokens = {{"", "one"}, {"ci", "two"}};
  EXPECT_EQ(Must(Authenticate("Bearer one", tokens)), "");
  EXPECT_EQ(Must(Authenticate("bearer  two ", tokens)), "ci");
  for (const char* bad :
       {"", "one", "Bearer ", "Bearer on", "Bearer ones", "Bearer ONE", "Bearer ci"}) {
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
