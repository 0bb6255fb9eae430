#include "server/exposure.h"

#include "base/text.h"
#include "files/file.h"
#include "protocol/access.h"
#include "server/tokens.h"

namespace onnxmill {

absl::Status CheckAccessSettings(const Settings& settings) {
  const bool has_tokens = !settings.token_file.empty();
  const bool is_encrypted =
      !settings.tls.certificate.empty() || (has_tokens && settings.allow_plaintext_token);
  const bool knows_callers = has_tokens || !settings.tls.client_ca.empty();
  if (!IsLoopback(settings.listen) && !settings.insecure && !(is_encrypted && knows_callers)) {
    return Error(Reason::kBadUsage, Quote(settings.listen), " is not loopback, and ",
                 knows_callers ? "tokens and models would reach it in plaintext"
                               : "whoever reaches it could use the server",
                 ".\nGive --tls-cert and --tls-key, with --token-file or --tls-client-ca. Or give "
                 "--insecure, if a mesh or a proxy does that work.");
  }
  if (!has_tokens) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(StampOf(settings.token_file).status());  // A pipe can be read only once.
  ABSL_ASSIGN_OR_RETURN(const TokenList list, ReadTokens(settings.token_file));
  return list.bad_line;
}

std::string_view GapIn(const v1::Sandbox& sandbox) {
  if (sandbox.landlock_abi() > 0) {
    return sandbox.seccomp()
               ? ""
               : "the kernel has no seccomp, so workers can reach the network and other processes";
  }
  return sandbox.seccomp()
             ? "the kernel has no Landlock, so workers can read what the server can"
             : "the kernel has no Landlock and no seccomp, so workers are not confined";
}

absl::Status CheckSandbox(const v1::Sandbox& sandbox, const Settings& settings) {
  const bool is_shared =
      !IsLoopback(settings.listen) || !settings.token_file.empty() || !settings.tls.key.empty();
  if (GapIn(sandbox).empty() || !settings.require_sandbox.value_or(is_shared)) {
    return absl::OkStatus();
  }
  return Error(Reason::kBadUsage, GapIn(sandbox),
               ".\nUse Linux 5.13 or later with both turned on. If all callers and their models "
               "are trusted, give --require-sandbox=false.");
}

}  // namespace onnxmill
