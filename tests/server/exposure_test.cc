#include "server/exposure.h"

#include "tests/support/sandbox.h"
#include "tests/support/status.h"

namespace onnxmill {
namespace {

TEST(Exposure, OffLoopbackItTakesEncryptionAndKnownCallersOrTheWordInsecure) {
  const Sandbox sandbox;
  const auto tokens = sandbox.Write("tokens", "secret");
  const std::string all = "0.0.0.0:1";
  const TlsFiles tls = {"certificate", "key"};
  for (const Settings& open :
       std::vector<Settings>{{.listen = all},
                             {.listen = "[::]:1", .tls = tls},
                             {.listen = all, .token_file = tokens},
                             {.listen = all, .allow_plaintext_token = true}}) {
    EXPECT_THAT(CheckAccessSettings(open), Fails(Reason::kBadUsage, "--insecure"));
    Settings allowed = open;
    allowed.insecure = true;
    Must(CheckAccessSettings(allowed));
  }
  for (const Settings& closed : std::vector<Settings>{
           {.listen = "localhost:1"},
           {.listen = all, .tls = tls, .token_file = tokens},
           {.listen = all, .tls = {"certificate", "key", "authority"}},
           {.listen = all, .token_file = tokens, .allow_plaintext_token = true}}) {
    Must(CheckAccessSettings(closed));
  }
}

TEST(Exposure, AGapInTheSandboxStopsAServerWithSecretsOrStrangers) {
  v1::Sandbox weak;
  weak.set_seccomp(true);
  Must(CheckSandbox(weak, {.listen = "localhost:1"}));
  for (Settings shared : std::vector<Settings>{{.listen = "0.0.0.0:1", .insecure = true},
                                               {.listen = "localhost:1", .tls = {"c", "key"}},
                                               {.listen = "localhost:1", .token_file = "tokens"}}) {
    EXPECT_THAT(CheckSandbox(weak, shared), Fails(Reason::kBadUsage, "no Landlock"));
    shared.require_sandbox = false;
    Must(CheckSandbox(weak, shared));
  }
}

}  // namespace
}  // namespace onnxmill
