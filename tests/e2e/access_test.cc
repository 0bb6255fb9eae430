// Certificates and tokens.

#include "openssl/crypto.h"
#include "protocol/certificates.h"
#include "tests/e2e/fixture.h"
#include "tests/e2e/raw_call.h"

namespace onnxmill {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using Flags = std::vector<std::string>;

Flags operator+(Flags a, const Flags& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

class AccessTest : public EndToEndTest {
 protected:
  void SetUp() override { Save(MatMulChain(1, 4)); }

  // Makes NAME.crt and NAME.key. Without an issuer, they are an authority's.
  void Issue(const std::string& name, const std::string& issuer = "",
             const std::string& options = "-addext subjectAltName=IP:127.0.0.1") {
    Shell(absl::StrCat(
        "cd ", sandbox_.path().native(),
        "; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=", name,
        " -keyout ", name, ".key -out ", name, ".crt ", options,
        issuer.empty() ? "" : absl::StrCat(" -CA ", issuer, ".crt -CAkey ", issuer, ".key")));
  }

  void IssueExpired(const std::string& name, const std::string& issuer) {
    Issue(name, issuer,
          "-addext subjectAltName=IP:127.0.0.1 -not_before 20200101000000Z "
          "-not_after 20200201000000Z");
  }

  Flags Identity(const std::string& name) const {
    return {"--tls-cert", sandbox_ / (name + ".crt"), "--tls-key", sandbox_ / (name + ".key")};
  }
  Flags Trust(const std::string& name) const { return {"--tls-ca", sandbox_ / (name + ".crt")}; }

  Exit Convert(const Flags& flags, const std::string& setup = ":") {
    return Process(Command(true, flags + Flags{"--retries", "0"}), setup).Wait();
  }
};

TEST_F(AccessTest, TheClientChecksTheServersCertificate) {
  Issue("ca");
  Issue("other");
  Issue("server", "ca");
  IssueExpired("expired", "ca");
  StartServer(Identity("expired"));
  EXPECT_THAT(Convert(Trust("ca")), ExitsWith(3, "expired"));

  StartServer(Identity("server"));
  EXPECT_THAT(Convert({}), ExitsWith(3, "whether it needs --tls"));
  EXPECT_THAT(Convert({"--tls"}), ExitsWith(3, "--tls-ca"));
  EXPECT_THAT(Convert(Trust("other")), ExitsWith(3, "--tls-ca"));
  EXPECT_THAT(Convert(Trust("ca") + Flags{"--tls-server-name", "elsewhere"}), ExitsWith(3, "name"));
  EXPECT_THAT(sandbox_.List("out"), IsEmpty());
  access_flags_ = Trust("ca");
}

TEST_F(AccessTest, TheServerChecksTheClientsCertificate) {
  for (const char* authority : {"ca", "other"}) Issue(authority);
  for (const char* name : {"server", "client"}) Issue(name, "ca");
  Issue("stranger", "other");
  IssueExpired("expired", "ca");
  StartServer(Identity("server") +
              Flags{"--tls-client-ca", sandbox_ / "ca.crt", "--health-listen", "127.0.0.1:0"});
  for (const Flags& identity : {Flags(), Identity("stranger"), Identity("expired")}) {
    EXPECT_THAT(Convert(Trust("ca") + identity), ExitsWith(3, "--tls-cert"));
  }
  EXPECT_THAT(sandbox_.List("out"), IsEmpty());
  EXPECT_EQ(CallWithBytes(server_->start().health_address(), "/grpc.health.v1.Health/Check", ""),
            "\x08\x01")
      << "a probe needs no certificate";
  EXPECT_THAT(server_->Log(), Not(IsEmpty())) << "what gRPC says about handshakes is JSON too";
  access_flags_ = Trust("ca") + Identity("client");
}

TEST_F(AccessTest, ANewCertificateNeedsNoRestart) {
  for (const char* authority : {"old", "new"}) Issue(authority);
  Issue("server", "old");
  StartServer(Identity("server"));
  EXPECT_THAT(Convert(Trust("old")), Succeeds());
  Issue("next", "new");
  std::filesystem::rename(sandbox_ / "next.crt", sandbox_ / "server.crt");
  ASSERT_TRUE(Eventually(
      [&] { return std::ranges::count(server_->Log(), "tls", &log::v1::Entry::event) > 0; }));
  EXPECT_THAT(Convert(Trust("old")), Succeeds()) << "while the key is the old one";
  std::filesystem::rename(sandbox_ / "next.key", sandbox_ / "server.key");
  access_flags_ = Trust("new");
  EXPECT_TRUE(Eventually([&] { return Convert(access_flags_).code == 0; }));
  EXPECT_THAT(Convert(Trust("old")), ExitsWith(3, "--tls-ca"));
}

TEST_F(AccessTest, BadFilesAreRefusedAtStart) {
  Issue("a");
  Issue("b");
  const auto start = [&](const Flags& flags) {
    return Process(Flags{"onnxmill-server", "--listen", "127.0.0.1:0", "--scratch-dir",
                         sandbox_ / "scratch"} +
                   flags)
        .Wait();
  };
  const std::string certificate = sandbox_ / "a.crt";
  EXPECT_THAT(start({"--tls-cert", certificate}), ExitsWith(2, "--tls-key"));
  EXPECT_THAT(start({"--token-file", ""}), ExitsWith(2, "empty"));
  EXPECT_THAT(start(Identity("missing")), ExitsWith(1, "No such file"));
  EXPECT_THAT(start({"--tls-cert", certificate, "--tls-key", sandbox_ / "b.key"}),
              ExitsWith(2, "is not the key of"));
  EXPECT_THAT(start({"--tls-cert", sandbox_ / "a.key", "--tls-key", certificate}),
              ExitsWith(2, "holds no certificate"));
  EXPECT_THAT(start({"--token-file", sandbox_.Write("tokens", "# none\n")}),
              ExitsWith(2, "holds no token"));
}

TEST_F(AccessTest, TokensAreCheckedAndCanBeReplaced) {
  const std::string tokens = sandbox_.Write("tokens", "first-secret\r\nsecond-secret\r\n");
  StartServer({"--token-file", tokens});
  EXPECT_THAT(Convert({}), ExitsWith(1, "asks for a bearer token"));
  EXPECT_THAT(Convert({}, "export ONNXMILL_TOKEN=first-secre"), ExitsWith(1, "does not accept"));
  EXPECT_THAT(Process({"onnxmill", "passes", "--server", server_->address()}).Wait(),
              ExitsWith(1, "asks for a bearer token"));
  EXPECT_THAT(sandbox_.List("out"), IsEmpty());
  EXPECT_THAT(Convert({}, "export ONNXMILL_TOKEN=second-secret"), Succeeds());

  access_flags_ = {"--token-file", tokens};
  sandbox_.Write("tokens", "");
  EXPECT_THAT(Convert({}, "export ONNXMILL_TOKEN=second-secret"), ExitsWith(3, "cannot read"));
  sandbox_.Write("tokens", "third-secret");
  EXPECT_THAT(Convert({}, "export ONNXMILL_TOKEN=second-secret"), ExitsWith(1, "does not accept"));
  EXPECT_TRUE(JobEndsWith("UNAUTHENTICATED", 3));
  EXPECT_THAT(server_->process().err(), Not(HasSubstr("-secre")));
}

TEST_F(AccessTest, ABadLineIsLoggedOnceAndNamesShowInTheLog) {
  const std::string tokens = sandbox_.Write("tokens", "ci: first-secret\n");
  StartServer({"--token-file", tokens});
  access_flags_ = {"--token-file", sandbox_.Write("mine", "ci: first-secret\n")};
  sandbox_.Write("tokens", "second secret\nci: first-secret\n");
  for (int i = 0; i < 2; ++i) EXPECT_THAT(Convert(access_flags_), Succeeds());
  ASSERT_TRUE(JobEndsWith("OK", 2));
  EXPECT_EQ(server_->Log().back().client(), "ci");
  EXPECT_EQ(std::ranges::count(server_->Log(), "tokens", &log::v1::Entry::event), 1);
  EXPECT_THAT(server_->process().err(), Not(HasSubstr("secret")));
}

// Both refuse before they open a socket.
TEST_F(AccessTest, NoTokenTravelsInPlaintextOffLoopback) {
  const Flags token = {"--token-file", sandbox_.Write("tokens", "secret")};
  EXPECT_THAT(Process(Flags{"onnxmill-server", "--listen", "mill.invalid:0"} + token).Wait(),
              ExitsWith(2, "in plaintext"));
  EXPECT_THAT(Process(Command(false, token + Flags{"--server", "mill.invalid:1"})).Wait(),
              ExitsWith(2, "--allow-plaintext-token"));
}

TEST(OpenSsl, IsStillThereWhileAProgramExits) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto program = [] {
    // It runs after any handler of OpenSSL's, which then refuses all calls.
    std::atexit([] {
      std::_Exit(OPENSSL_init_crypto(OPENSSL_INIT_ADD_ALL_DIGESTS, nullptr) == 1 ? 7 : 1);
    });
    SetUpTls();
    std::exit(0);
  };
  EXPECT_EXIT(program(), ::testing::ExitedWithCode(7), "");
}

}  // namespace
}  // namespace onnxmill
